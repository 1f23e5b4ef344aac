"""The rules for scores that the server and the engines' toolkit must agree on."""

import math
from collections.abc import Collection, Iterable, Mapping
from math import fsum
from typing import TypeVar

Key = TypeVar("Key")

DEFAULT_FAILURE_SCORE = -1e9
"""The score of a failed evaluation if no lower bound on valid scores is known."""


def compute_mean(scores: Collection[float]) -> float:
    """Return a mean that is the same in any order, and finite for finite scores."""
    try:
        return fsum(scores) / len(scores)
    except OverflowError:
        return fsum(score / len(scores) for score in scores)


def select_best(scores: Mapping[Key, float | None]) -> Key | None:
    """Return the candidate with the highest valid score, or None if all failed. The first wins a tie."""
    valid = {key: score for key, score in scores.items() if score is not None}
    return max(valid, key=valid.__getitem__, default=None)


def compute_score_floor(scores: Iterable[float | None], low_anchor: float | None) -> float:
    """Return the score of a failed example in a mean: at most `low_anchor` (or 0) and any valid score."""
    return min([low_anchor or 0.0, *(score for score in scores if score is not None)])


def compute_mean_with_failures(scores: Collection[float | None], floor: float) -> float | None:
    """Return the mean of `scores`, in which None counts as `floor`. Return None if none is valid."""
    if all(score is None for score in scores):
        return None
    return compute_mean([floor if score is None else score for score in scores])


def failure_score(lowest: float | None, low_anchor: float | None = None) -> float:
    """Return the score for a failed evaluation, which is at most `lowest`, the minimum valid score.

    `low_anchor` is the low end of the task's range, if known. With neither bound, the result is -1e9.
    """
    if low_anchor is not None:
        return low_anchor if lowest is None else min(low_anchor, lowest)
    if lowest is None:
        return DEFAULT_FAILURE_SCORE
    return 0.0 if lowest > 0 else lowest - 1


def is_equal_score(first: float | None, second: float | None) -> bool:
    if first is None or second is None:
        return first is second
    return math.isclose(first, second, rel_tol=1e-9, abs_tol=1e-12)
