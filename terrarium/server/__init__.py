"""The server through which engines reach the models, the judge and the ledger."""
