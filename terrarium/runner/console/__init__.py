"""Launch a sweep from a terminal or a notebook: dry runs, progress output and the report."""
