"""Most of the ellipses are flat, where the formulas for a circle fail."""

from math import cos, hypot, sin, tau
from random import Random

from scoring import Case, by_cases, ratio

STEPS = 200


def draw(rng: Random) -> Case:
    a, b = rng.sample([rng.randint(1, 6), rng.randint(5, 40)], 2)
    angles = ((step + 0.5) * tau / STEPS for step in range(STEPS))
    return [a, b], round(sum(hypot(a * sin(t), b * cos(t)) for t in angles) * tau / STEPS, 2)


evaluate = by_cases("perimeter", draw, ratio)
