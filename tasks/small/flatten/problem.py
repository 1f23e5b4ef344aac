"""Numbers are wrapped in lists and dicts up to three deep, and some lists hold None."""

from random import Random

from scoring import Case, by_cases


def draw(rng: Random) -> Case:
    flat = rng.sample(range(10), rng.randint(3, 5))
    items: list[object] = list(flat)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(items))
        part = items[start : start + 2]
        items[start : start + 2] = [rng.choice([part, part, part, part, [*part, None], {"a": part}])]
    return [items], flat


evaluate = by_cases("flatten", draw)
