"""Start the server and the worker processes, and execute a plan's unfinished runs."""
