"""Task discovery, the loader of each task format, and the built-in evaluators."""
