"""Write testdata/ beside this file. Each .ans is the number of people."""

from collections.abc import Callable, Iterable
from pathlib import Path
from random import Random

rng = Random(404)


def pick(low: int, high: int) -> int:
    # Only random() is promised to give the same numbers in every version of Python.
    return low + int(rng.random() * (high - low + 1))


Point = tuple[int, int]


def near(centre: Point, reach: int) -> Point:
    x, y = (min(1000, max(0, value + pick(-reach, reach) + pick(-reach, reach))) for value in centre)
    return x, y


def anywhere() -> Point:
    return pick(0, 1000), pick(0, 1000)


def along(a: Point, b: Point) -> Point:
    part = pick(0, 1000)
    return a[0] + (b[0] - a[0]) * part // 1000, a[1] + (b[1] - a[1]) * part // 1000


def main() -> None:
    towns = [((pick(80, 920), pick(80, 920)), pick(10, 70)) for _ in range(45)]
    roads = [(anywhere(), anywhere()) for _ in range(12)]
    hamlets = [(near(centre, 2 * reach), pick(3, 25)) for centre, reach in towns[:20] for _ in range(7)]
    # Homes, masts, power, and where a home lies.
    cases: list[tuple[int, int, int, Callable[[], Point]]] = [
        (700, 80, 90000, anywhere),
        (2000, 50, 50000, lambda: near(*towns[pick(0, 44)])),
        (1600, 70, 40000, lambda: near(along(*roads[pick(0, 11)]), 12)),
        (1800, 40, 60000, lambda: near(*hamlets[pick(0, 139)]) if pick(0, 7) else anywhere()),
    ]
    for number, (n, k, power, place) in enumerate(cases, 1):
        homes = [(*place(), pick(1, pick(1, 99))) for _ in range(n)]
        write(f"{number}.in", [[n, k, power], *homes])
        write(f"{number}.ans", [[sum(people for _, _, people in homes)]])


def write(name: str, rows: Iterable[Iterable[int]]) -> None:
    path = Path(__file__).parent / "testdata" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(" ".join(map(str, row)) + "\n" for row in rows), newline="\n")


if __name__ == "__main__":
    main()
