"""The score is the sum of the radii, or 0 if the packing is invalid by any amount."""

from fractions import Fraction
from itertools import combinations
from math import dist, fsum
from typing import Any

import numpy as np

from terrarium import call_python

CIRCLES = 26


def evaluate(candidate: str) -> tuple[float, dict[str, Any]]:
    (call,) = call_python(candidate, "pack", [[]], seconds=30)
    circles = as_lists(call.value)
    if problem := call.error or malformed(circles):
        return 0, {"feedback": problem}
    total = fsum(radius for _, _, radius in circles)
    if found := violations(circles):
        return 0, {"feedback": "\n".join([f"Invalid, with radii that sum to {total:.6f}.", *found[:5]])}
    return total, {
        "feedback": f"Valid. The radii sum to {total:.6f}.",
        "circles": " ".join(f"({x:.4f}, {y:.4f}, {radius:.4f})" for x, y, radius in circles),
    }


def as_lists(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist()
    return [as_lists(item) for item in value] if isinstance(value, list) else value


def malformed(circles: Any) -> str | None:
    if not isinstance(circles, list) or len(circles) != CIRCLES:
        return f"pack() must return a list of {CIRCLES} circles, not {circles!r:.80}"
    for index, circle in enumerate(circles):
        numbers = isinstance(circle, list) and all(type(n) in (int, float) and 0 <= n <= 1 for n in circle)
        if not numbers or len(circle) != 3:
            return f"Circle {index} must be [x, y, radius], each from 0 to 1, not {circle!r:.80}"
    return None


def violations(circles: list[list[float]]) -> list[str]:
    # In rationals, so that no packing gains from rounding.
    exact = [[Fraction(number) for number in circle] for circle in circles]
    found = [
        f"Circle {index} leaves the square by {float(over):.3g}."
        for index, (x, y, radius) in enumerate(exact)
        if (over := radius - min(x, y, 1 - x, 1 - y)) > 0
    ]
    for (i, a), (j, b) in combinations(enumerate(exact), 2):
        if (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 < (a[2] + b[2]) ** 2:
            overlap = max(float(a[2] + b[2]) - dist(a[:2], b[:2]), 1e-17)
            found.append(f"Circles {i} and {j} overlap by {overlap:.3g}.")
    return found
