"""Plan a sweep from its configuration, run its stages, and record the results in the ledger."""
