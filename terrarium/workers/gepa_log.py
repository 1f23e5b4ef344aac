"""Collect the text that an evaluator writes with gepa's `log()`."""

import sys
from collections.abc import Callable
from contextvars import ContextVar

_log: ContextVar[object] = ContextVar("gepa_log", default=None)


class _PerContext:
    """Replaces gepa's thread-local with a context variable, since async evaluations share a thread."""

    @property
    def context(self) -> object:
        return _log.get()

    @context.setter
    def context(self, value: object) -> None:
        _log.set(value)


def start_log() -> Callable[[], str]:
    """Start the log of one evaluation, and return a function that returns its text."""
    # An evaluator that has not imported gepa cannot log, and importing it would slow every worker's start.
    gepa = sys.modules.get("gepa.optimize_anything")
    if not gepa:
        return str
    vars(gepa)["_log_tls"] = _PerContext()
    log = gepa.LogContext()
    gepa.set_log_context(log)
    return lambda: str(log.drain())
