"""Runs methods on scenarios, and measures how they did."""
