"""The score is the packed value as a percentage of the optimum, over 20 bags."""

import random
from functools import cache
from statistics import fmean

import numpy as np

from terrarium import call_python

MAX_WEIGHT, MAX_VOLUME = 300, 100
BAGS, ITEMS = 20, 50

Item = tuple[int, int, int]


def evaluate(candidate: str) -> tuple[float, dict[str, str]]:
    items = [item for bag in range(BAGS) for item in offered(bag)]
    priority = {}
    for item, call in zip(items, call_python(candidate, "priority", items, seconds=2), strict=True):
        if call.error or not isinstance(call.value, int | float):
            problem = call.error or f"returned {call.value!r:.40}, not a number"
            return 0, {"feedback": f"priority{item}: {problem}"}
        priority[item] = call.value
    packed = [pack(sorted(offered(bag), key=priority.__getitem__, reverse=True)) for bag in range(BAGS)]
    score = fmean(100 * value / optimum(bag) for bag, (value, _, _) in enumerate(packed))
    weight, volume = fmean(bag[1] for bag in packed), fmean(bag[2] for bag in packed)
    return score, {
        "feedback": f"Packed {score:.1f}% of the best possible value, using on average"
        f" weight {weight:.0f} of {MAX_WEIGHT} and volume {volume:.0f} of {MAX_VOLUME}."
    }


def pack(order: list[Item]) -> Item:
    total = (0, 0, 0)
    for value, weight, volume in order:
        if total[1] + weight <= MAX_WEIGHT and total[2] + volume <= MAX_VOLUME:
            total = (total[0] + value, total[1] + weight, total[2] + volume)
    return total


@cache
def offered(bag: int) -> list[Item]:
    rng = random.Random(bag)
    return [(rng.randint(1, 100), rng.randint(1, 100), rng.randint(1, 40)) for _ in range(ITEMS)]


@cache
def optimum(bag: int) -> int:
    best = np.zeros((MAX_WEIGHT + 1, MAX_VOLUME + 1), dtype=np.int32)
    for value, weight, volume in offered(bag):
        best[weight:, volume:] = np.maximum(best[weight:, volume:], best[:-weight, :-volume] + value)
    return int(best[-1, -1])
