"""The longest run may be first, last or in between, and a list may be empty."""

from random import Random

from scoring import Case, by_cases


def draw(rng: Random) -> Case:
    lengths, values = [rng.randint(1, 4) for _ in range(rng.randint(0, 4))], rng.sample(range(10), 2)
    items = [values[run % 2] for run, length in enumerate(lengths) for _ in range(length)]
    return [items], max(lengths, default=0)


evaluate = by_cases("longest_run", draw)
