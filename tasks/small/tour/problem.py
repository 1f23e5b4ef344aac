"""The score is the shortest round trip as a percentage of the one made, over 8 maps."""

from functools import cache
from math import dist
from random import Random
from statistics import fmean

from scoring import evaluator, numbers

Stop = tuple[int, int]
DEPOT = (0, 0)
MAPS = [[(rng.randint(-50, 50), rng.randint(-50, 50)) for _ in range(9)] for rng in map(Random, range(8))]


def view(here: Stop, stop: Stop) -> tuple[int, int, int]:
    return stop[0] - here[0], stop[1] - here[1], round(dist(stop, DEPOT))


@cache
def shortest(here: Stop, left: frozenset[Stop]) -> float:
    return min((dist(here, stop) + shortest(stop, left - {stop}) for stop in left), default=dist(here, DEPOT))


@evaluator
def evaluate(candidate: str) -> tuple[float, str]:
    cost = numbers(
        candidate, "cost", [view(a, b) for stops in MAPS for a in [DEPOT, *stops] for b in stops if a != b]
    )
    shares = []
    for stops in MAPS:
        route, left = [DEPOT], list(stops)
        while left:
            route.append(min(left, key=lambda stop: cost[view(route[-1], stop)]))
            left.remove(route[-1])
        shares.append(shortest(DEPOT, frozenset(stops)) / sum(map(dist, route, [*route[1:], DEPOT])))
    return fmean(shares), f"The trips were {1 / fmean(shares) - 1:.0%} longer than the shortest."
