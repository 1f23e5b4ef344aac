"""Resolve the settings into a plan of runs, and reconcile it with an existing ledger."""
