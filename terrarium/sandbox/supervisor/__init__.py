"""The supervisor: process 1 of a sandbox, which runs one job at a time.

It is sent at start-up and runs on the sandbox's interpreter, so it may use only the standard library of
Python 3.10.
"""
