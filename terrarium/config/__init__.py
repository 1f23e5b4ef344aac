"""Merges defaults, presets, files and `key=value` arguments into one validated configuration."""
