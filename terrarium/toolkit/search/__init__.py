"""Search helpers for engines: prompts, proposals and the history of attempts."""
