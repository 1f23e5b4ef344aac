"""Conversion between each supported model API and Chat Completions."""
