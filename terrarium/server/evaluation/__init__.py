"""Admission, queueing, execution and recording of evaluations and shell commands."""
