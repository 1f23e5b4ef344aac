"""Every task here names this file as its evaluator, so that its own `problem.py` can import `scoring.py`."""

from problem import evaluate as evaluate  # type: ignore[import-not-found]
