"""Write testdata/ beside this file. Each .ans is a lower bound on the cost."""

from collections import Counter
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path
from random import Random

rng = Random(101)


def pick(low: int, high: int) -> int:
    # Only random() is promised to give the same numbers in every version of Python.
    return low + int(rng.random() * (high - low + 1))


Point = tuple[int, int]


def near(centre: Point, reach: int) -> Point:
    return centre[0] + pick(-reach, reach), centre[1] + pick(-reach, reach)


def distance(a: Point, b: Point) -> int:
    return abs(a[0] - b[0]) + abs(a[1] - b[1])


def bound(customers: list[Point]) -> int:
    """Add up a lower bound on the time of each visit.

    Link all points at most t apart into groups. To make k visits the courier must enter some least
    number of groups, each by a leg longer than t. Summing that number over t bounds the time taken.
    """
    points = [(0, 0), *customers]
    pairs = combinations(range(len(points)), 2)
    group = list(range(len(points)))
    earliest = [0] * len(points)
    linked = 0
    for length, a, b in sorted((distance(points[a], points[b]), a, b) for a, b in pairs):
        kept, merged = group[a], group[b]
        if kept == merged:
            continue
        sizes = Counter(group)
        order = [sizes.pop(group[0]), *sorted(sizes.values(), reverse=True)]
        legs = [entered for entered, size in enumerate(order) for _ in range(size)]
        earliest = [time + count * (length - linked) for time, count in zip(earliest, legs, strict=True)]
        group = [kept if each == merged else each for each in group]
        linked = length
    direct = sorted(distance((0, 0), point) for point in points)
    return sum(map(max, earliest, direct))


def main() -> None:
    villages = [(near((0, 0), 4400), pick(100, 600)) for _ in range(40)]
    streets = [pick(-4900, 4900) for _ in range(9)]
    addresses = [(streets[pick(0, 8)] + pick(-60, 60), pick(-5000, 5000)) for _ in range(900)]
    cases = [
        [near((0, 0), 5000) for _ in range(500)],
        [near(*villages[pick(0, pick(0, 39))]) for _ in range(1000)],
        [(a, b) if pick(0, 1) else (b, a) for a, b in addresses],
        [near((900, -600), pick(300, 4000)) for _ in range(800)],
    ]
    for number, customers in enumerate(cases, 1):
        write(f"{number}.in", [[len(customers)], *customers])
        write(f"{number}.ans", [[bound(customers)]])


def write(name: str, rows: Iterable[Iterable[int]]) -> None:
    path = Path(__file__).parent / "testdata" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(" ".join(map(str, row)) + "\n" for row in rows), newline="\n")


if __name__ == "__main__":
    main()
