"""A/B/n tests: variants against a control, with different users in each. See docs/ab-tests.md."""
