"""What to measure next, and how that is written down."""
