"""The function stays here. The candidate sees only its values, one call at a time."""

import math
import random
from collections.abc import Callable
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from terrarium import python_session

BOUND, CALLS_PER_DIMENSION, DECADES = 5, 80, 8

Point = list[float]

FUNCTIONS: dict[str, Callable[[Point], float]] = {
    "sphere": lambda z: sum(x * x for x in z),
    "ellipsoid": lambda z: sum(10 ** (4 * i / (len(z) - 1)) * x * x for i, x in enumerate(z)),
    "rosenbrock": lambda z: sum(100 * (b - a * (a + 2)) ** 2 + a * a for a, b in pairwise(z)),
    "ridge": lambda z: z[0] ** 2 + 10 * math.hypot(*z[1:]),
    "ackley": lambda z: (
        20 * (1 - math.exp(-0.2 * math.hypot(*z) / math.sqrt(len(z))))
        + math.e
        - math.exp(sum(math.cos(math.tau * x) for x in z) / len(z))
    ),
    "rastrigin": lambda z: sum(x * x + 10 * (1 - math.cos(math.tau * x)) for x in z),
}


class SearchOver(Exception):
    """Ends the candidate's search. The message is why."""


def instance(function: str, dimensions: int, seed: int) -> Callable[[Point], float]:
    rng = random.Random(seed)
    centre = [rng.uniform(1 - BOUND, BOUND - 1) for _ in range(dimensions)]
    turns = [(i, j, rng.uniform(0, math.tau)) for i, j in combinations(range(dimensions), 2)]

    def value(point: Point) -> float:
        z = [max(-BOUND, min(BOUND, x)) - shift for x, shift in zip(point, centre, strict=True)]
        for i, j, angle in turns:
            cos, sin = math.cos(angle), math.sin(angle)
            z[i], z[j] = cos * z[i] - sin * z[j], sin * z[i] + cos * z[j]
        return FUNCTIONS[function](z)

    return value


def evaluate(candidate: str, example: dict[str, Any]) -> tuple[float, dict[str, str]]:
    dimensions = example["dimensions"]
    hidden, budget = instance(**example), CALLS_PER_DIMENSION * dimensions
    values: list[float] = []

    def f(*arguments: Any) -> float:
        if len(values) == budget:
            raise SearchOver("It was stopped at a call past the budget.")
        match [each.tolist() if isinstance(each, np.ndarray) else each for each in arguments]:
            case [list(point)] if len(point) == dimensions and all(type(x) in (int, float) for x in point):
                values.append(hidden(point))
                return values[-1]
        raise SearchOver(f"f takes one list of {dimensions} numbers, not {arguments!r:.80}.")

    try:
        with python_session(candidate, seconds=5) as session:
            ending = session.call("minimize", f, dimensions, budget).error or ""
    except SearchOver as stop:
        ending = str(stop)
    if not values:
        return 0, {"feedback": ending or "minimize never called f."}
    origin = hidden([0.0] * dimensions)
    decades = math.log10(origin / max(min(values), origin * 10**-DECADES))
    path = ", ".join(f"{min(values[: budget * quarter // 4]):.3g}" for quarter in (1, 2, 3, 4))
    return 100 * max(0, min(1, decades / DECADES)), {
        "feedback": f"From {origin:.3g} at the origin, the lowest value after each quarter of the budget was"
        f" {path}. It made {len(values)} of {budget} calls. {ending}".strip()
    }
