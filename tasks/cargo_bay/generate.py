"""Write testdata/ beside this file. Each .ans is the hold's volume."""

from collections.abc import Callable, Iterable
from math import prod
from pathlib import Path
from random import Random

rng = Random(303)


def pick(low: int, high: int) -> int:
    # Only random() is promised to give the same numbers in every version of Python.
    return low + int(rng.random() * (high - low + 1))


def bulky() -> list[int]:
    return [pick(150, 400) for _ in range(3)]


def flat() -> list[int]:
    return [pick(200, 620), pick(200, 620), pick(40, 130)]


def long() -> list[int]:
    return [pick(70, 190), pick(70, 190), pick(450, 900)]


def main() -> None:
    sizes = [[pick(110, 380) for _ in range(3)] for _ in range(18)]
    cases: list[tuple[list[int], Callable[[], list[int]]]] = [
        ([1100, 1000, 950], bulky),
        ([1300, 1000, 800], lambda: flat() if pick(0, 3) else bulky()),
        ([1200, 1150, 1000], lambda: long() if pick(0, 3) else flat()),
        ([2000, 900, 850], lambda: sizes[pick(0, 17)]),
    ]
    for number, (hold, crate) in enumerate(cases, 1):
        crates: list[list[int]] = []
        # With little to spare, a packer cannot just pick the crates that happen to fit.
        while 10 * sum(map(prod, crates)) < 11 * prod(hold):
            crates.append(crate())
        write(f"{number}.in", [[len(crates), *hold], *crates])
        write(f"{number}.ans", [[prod(hold)]])


def write(name: str, rows: Iterable[Iterable[int]]) -> None:
    path = Path(__file__).parent / "testdata" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(" ".join(map(str, row)) + "\n" for row in rows), newline="\n")


if __name__ == "__main__":
    main()
