"""Shared code for engines: reply parsing, search helpers, the agent loop, and third-party adapters."""
