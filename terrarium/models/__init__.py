"""Providers, their prices, and the embedded model."""
