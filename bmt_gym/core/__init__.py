"""One multiple test as it runs: the ledger, what a policy sees and provides, and ask and tell."""
