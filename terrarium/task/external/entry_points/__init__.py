"""The entry points of an external task's two sandboxes: the evaluator's and the candidate's.

They run on the sandbox's interpreter, so they may use only the standard library of Python 3.10 and NumPy.
"""
