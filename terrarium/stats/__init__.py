"""Statistical tests, intervals, sequential designs and power analysis, for the runner and the report."""
