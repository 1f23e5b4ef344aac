"""Hashes that identify the version of a user's engine or task."""
