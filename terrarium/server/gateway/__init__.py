"""Metering of model calls: cost reservation, throttling, retries, charging and billing."""
