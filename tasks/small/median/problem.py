"""Lists are of odd, even or no length, and nearly half have gaps."""

from random import Random
from statistics import median

from scoring import Case, by_cases


def draw(rng: Random) -> Case:
    known = rng.sample(range(50), rng.randint(0, 7))
    values = [*known, *[None] * rng.choice([0, 0, 0, 1, 2])]
    rng.shuffle(values)
    return [values], median(known) if known else None


evaluate = by_cases("median", draw)
