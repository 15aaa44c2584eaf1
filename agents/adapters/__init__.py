"""Policies from other bandit suites, and ours in theirs."""
