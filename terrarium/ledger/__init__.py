"""The SQLite database that records a sweep's settings, stages, calls and evaluations."""
