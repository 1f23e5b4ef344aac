"""The ways in which the tasks of this suite score a candidate, from 0 to 100."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from random import Random
from statistics import fmean
from typing import Any

from terrarium import call_python

PRACTICE, SCORED = 30, 100
WORDS = ["river", "stone", "quiet", "market", "green", "paper", "night", "garden", "winter", "road"]

Case = tuple[Sequence[Any], Any]
"""A function's arguments, and the expected value."""
Evaluator = Callable[[str], tuple[float, dict[str, str]]]


_QUERY = """
import sqlite3

def query(table, rows, text):
    database = sqlite3.connect(":memory:")
    database.execute(f"CREATE TABLE {table}")
    database.executemany(f"INSERT INTO {table.split('(')[0]} VALUES ({','.join('?' * len(rows[0]))})", rows)
    try:
        return database.execute(text).fetchall()
    except sqlite3.Error as error:
        return str(error)
"""


class Invalid(Exception):
    """The candidate cannot be scored. It gets 0, and this message as its feedback."""


def evaluator(score: Callable[[str], tuple[float, str]]) -> Evaluator:
    """Make `evaluate` from a function that returns a share from 0 to 1, and feedback."""

    def evaluate(candidate: str) -> tuple[float, dict[str, str]]:
        try:
            share, feedback = score(candidate)
        except Invalid as error:
            share, feedback = 0, str(error)
        # Rounding keeps the last bits of floating-point sums from counting as a gain.
        return round(100 * share, 6), {"feedback": feedback}

    return evaluate


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e100


def equal(value: Any, expected: Any) -> float:
    return float(value == expected)


def ratio(value: Any, expected: float) -> float:
    """The smaller of two positive numbers as a share of the larger."""
    return min(value / expected, expected / value) if is_number(value) and value > 0 else 0


def overlap(value: Any, expected: list[Any]) -> float:
    """The F1 score of a list's items, in any order."""
    if not isinstance(value, list):
        return 0
    shared = (Counter(map(repr, value)) & Counter(map(repr, expected))).total()
    return 2 * shared / (len(value) + len(expected))


def by_cases(
    function: str, draw: Callable[[Random], Case], credit: Callable[[Any, Any], float] = equal
) -> Evaluator:
    """Score the mean credit over drawn cases. Feedback quotes two misses from a separate draw."""
    rng = Random(function)
    cases = [draw(rng) for _ in range(PRACTICE + SCORED)]

    def score(candidate: str) -> tuple[float, str]:
        calls = call_python(candidate, function, [arguments for arguments, _ in cases], seconds=2)
        credits, misses = [], []
        for index, ((arguments, expected), call) in enumerate(zip(cases, calls, strict=True)):
            earned = 0 if call.error else credit(call.value, expected)
            if index >= PRACTICE:
                credits.append(earned)
            elif earned < 0.99:
                gave = f"{_shown(function, arguments)} gave {call.value!r:.40}, expected {expected!r}"
                misses.append(call.error or gave)
        return fmean(credits), "\n".join(list(dict.fromkeys(misses))[:2]) or "No miss to show."

    return evaluator(score)


def numbers(candidate: str, function: str, inputs: Sequence[tuple[Any, ...]]) -> dict[Any, float]:
    """Return the number that the candidate's function gives for each tuple of arguments."""
    distinct, found = list(dict.fromkeys(inputs)), {}
    for arguments, call in zip(distinct, call_python(candidate, function, distinct, seconds=2), strict=True):
        if not is_number(call.value):
            raise Invalid(
                call.error or f"{_shown(function, arguments)} gave {call.value!r:.40}, not a number"
            )
        found[arguments] = call.value
    return found


def settings(candidate: str, names: Sequence[str]) -> list[float]:
    """Return the named numbers of a JSON object."""
    try:
        given = json.loads(candidate)
    except (ValueError, RecursionError):
        given = None
    if not isinstance(given, dict) or not all(is_number(given.get(name)) for name in names):
        raise Invalid(f"Give only a JSON object with a number for each of {', '.join(names)}.")
    return [given[name] for name in names]


def query(candidate: str, table: str, rows: Sequence[Sequence[Any]]) -> list[list[Any]]:
    """Run a SQLite query in the sandbox, on one table such as `people(name, age)`."""
    (call,) = call_python(_QUERY, "query", [[table, rows, candidate]], seconds=2)
    if not isinstance(call.value, list):
        raise Invalid(call.error or f"SQLite: {call.value:.200}")
    return call.value


def _shown(function: str, arguments: Sequence[Any]) -> str:
    return f"{function}({', '.join(map(repr, arguments))})"
