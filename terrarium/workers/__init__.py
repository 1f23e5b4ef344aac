"""Engines and evaluators run outside the server, in forks of a process that never had an API key."""
