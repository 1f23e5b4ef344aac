"""Estimate the cost and the statistical power of a plan before it runs."""
