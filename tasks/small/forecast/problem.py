"""Each series grows or shrinks at a steady rate. The value to predict has no noise."""

from random import Random

from scoring import Case, by_cases, ratio


def draw(rng: Random) -> Case:
    start, rate = rng.uniform(40, 90), rng.uniform(0.8, 1.4)
    return [[round(start * rate**day * rng.uniform(0.9, 1.1)) for day in range(6)]], round(start * rate**6)


evaluate = by_cases("forecast", draw, ratio)
