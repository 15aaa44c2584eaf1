"""Sampling policies, a family a file."""
