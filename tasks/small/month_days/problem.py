"""February is asked for most often, also in years that end a century."""

from calendar import monthrange
from random import Random

from scoring import Case, by_cases


def draw(rng: Random) -> Case:
    year = rng.choice([rng.randint(1900, 2100), 4 * rng.randint(475, 525), 100 * rng.randint(16, 24)])
    month = 2 if rng.random() < 0.35 else rng.randint(1, 12)
    return [year, month], monthrange(year, month)[1]


evaluate = by_cases("days_in_month", draw)
