"""Judge workers for the Python API, whose evaluators must see their caller's state.

They are forks of the caller, or its threads if the evaluator has a resource that cannot be copied.
"""
