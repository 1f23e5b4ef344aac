"""Versions have two or three parts. Some start with v, and a release follows its candidate."""

from random import Random

from scoring import Case, by_cases


def draw(rng: Random) -> Case:
    releases = {(rng.randint(1, 3), rng.randint(0, 14), rng.randint(0, 3)) for _ in range(4)}
    rising = [f"{major}.{minor}" + (f".{patch}" if patch else "") for major, minor, patch in sorted(releases)]
    match rng.randrange(6):
        case 0:
            rising.insert(-1, f"{rising[-1]}-rc1")
        case 1:
            rising[0] = f"v{rising[0]}"
    return [rng.sample(rising, len(rising))], rising[-1]


evaluate = by_cases("latest", draw)
