"""The Python API, which uses the same server and ledger as the command line. See docs/python.md."""
