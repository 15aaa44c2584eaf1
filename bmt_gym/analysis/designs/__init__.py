"""The three tests: against a threshold, of two samples, and by ranks."""
