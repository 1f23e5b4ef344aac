"""The distance is a second of reaction, and braking that grows with the square of the speed."""

from random import Random

from scoring import Case, by_cases, ratio


def draw(rng: Random) -> Case:
    speed = rng.randint(3, 60)
    return [speed], round(speed + 0.08 * speed**2, 2)


evaluate = by_cases("distance", draw, ratio)
