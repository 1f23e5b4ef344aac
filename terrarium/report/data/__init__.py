"""Loading, merging and filtering of runs from ledgers and CSV files."""
