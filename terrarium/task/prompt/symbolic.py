"""Compare and evaluate LaTeX with math-verify. That library is slow to import, so import this lazily."""

import logging
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

import math_verify

CPU_SECONDS = 5

# Silence the warning that its timeout is disabled. That timeout uses wall time, so load would change scores.
logging.getLogger("math_verify").setLevel(logging.ERROR)


class _CpuTimeout(BaseException):
    """Not an `Exception`, since math-verify catches those and continues."""


def are_equivalent(expected: str, actual: str) -> bool:
    """Return whether two LaTeX expressions are mathematically equivalent."""
    with _limit_cpu_time():
        return bool(math_verify.verify(_parse_latex(expected), _parse_latex(actual), timeout_seconds=None))
    return False


def matches_final_expression(expected: str, reply: str) -> bool:
    """Return whether the final expression in the prose `reply` is equivalent to `expected`."""
    with _limit_cpu_time():
        parsed_reply = math_verify.parse(reply, parsing_timeout=None)
        return bool(math_verify.verify(_parse_latex(expected), parsed_reply, timeout_seconds=None))
    return False


def evaluate_real(latex: str) -> float | None:
    """Return an expression's value, or None if it is not a real number."""
    with _limit_cpu_time(), suppress(TypeError, ValueError, OverflowError, AttributeError, IndexError):
        return float(_parse_latex(latex)[0].evalf(20))
    return None


@lru_cache(maxsize=1024)
def _parse_latex(latex: str) -> list[Any]:
    latex = re.sub(r"√\s*(?:\((.*?)\)|([\w.]+))", r"\\sqrt{\1\2}", latex).replace("π", r"\pi ")
    config = [math_verify.LatexExtractionConfig(boxed_match_priority=0)]
    return list(
        math_verify.parse(
            rf"$\boxed{{{latex}}}$", config, extraction_mode="first_match", parsing_timeout=None
        )
    )


@contextmanager
def _limit_cpu_time() -> Iterator[None]:
    """Exit the block after `CPU_SECONDS` of CPU time. It must be called from the main thread."""

    def raise_timeout(signal_number: int, frame: object) -> None:
        raise _CpuTimeout

    previous_handler = signal.signal(signal.SIGPROF, raise_timeout)
    try:
        with suppress(_CpuTimeout):
            # The signal repeats, since Python drops an exception that is raised in a finalizer.
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS, 0.1)
            yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous_handler)
