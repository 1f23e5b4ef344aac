"""Shared code for the engines that drive third-party optimizers."""
