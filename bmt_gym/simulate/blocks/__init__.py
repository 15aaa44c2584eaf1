"""Simulates scenarios whose batches are measured in blocks."""
