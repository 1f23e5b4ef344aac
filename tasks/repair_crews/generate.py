"""Write testdata/ beside this file. Each .ans is the least cost with all calls known in advance."""

from collections.abc import Iterable, Iterator
from itertools import count, islice
from pathlib import Path
from random import Random

rng = Random(606)


def pick(low: int, high: int) -> int:
    # Only random() is promised to give the same numbers in every version of Python.
    return low + int(rng.random() * (high - low + 1))


Point = tuple[int, int]
CALLS = 400


def near(centre: Point, reach: int) -> Point:
    return centre[0] + pick(-reach, reach), centre[1] + pick(-reach, reach)


def sites(districts: int, each: int) -> list[Point]:
    centres = [near((500, 500), 380) for _ in range(districts)]
    return [near(centre, 110) for centre in centres for _ in range(each)]


def hot_spots() -> Iterator[Point]:
    places = sites(8, 4)
    while True:
        yield near(places[pick(0, pick(0, pick(0, 31)))], 3)


def moving_district() -> Iterator[Point]:
    places = sites(5, 5)
    while True:
        first = 5 * pick(0, 4)
        for _ in range(pick(10, 60)):
            yield places[first + pick(0, 4) if pick(0, 11) else pick(0, 24)]


def rounds() -> Iterator[Point]:
    tours = [(sites(1, length), count()) for length in (3, 4, 5, 7)]
    while True:
        tour, visits = tours[pick(0, pick(0, 3))]
        for _ in range(pick(1, 12)):
            yield near(tour[next(visits) % len(tour)], 2)


def chain_of_faults() -> Iterator[Point]:
    places = sites(6, 4)
    site = 0
    usual = [(each + pick(1, 3)) % 4 + each // 4 * 4 if pick(0, 3) else pick(0, 23) for each in range(24)]
    while True:
        yield places[site]
        site = usual[site] if pick(0, 9) else pick(0, 23)


def least_cost(calls: list[Point], crews: int) -> int:
    """Match each call to its own origin, a crew's start or an earlier call, by the Hungarian method."""
    origins = [(500, 500)] * crews + calls
    costs = [[abs(x - a) + abs(y - b) for a, b in origins[: crews + i]] for i, (x, y) in enumerate(calls)]
    serves: dict[int, int] = {}
    prices = [0] * len(origins)
    for new, direct in enumerate(costs):
        waiting = {origin: cost + prices[origin] for origin, cost in enumerate(direct)}
        settled: dict[int, int] = {}
        via: dict[int, int] = {}
        # Prefer a free origin among equals, since it ends the search.
        while (origin := min(waiting, key=lambda each: 2 * waiting[each] + (each in serves))) in serves:
            settled[origin] = waiting.pop(origin)
            row = costs[serves[origin]]
            base = settled[origin] - row[origin] - prices[origin]
            for other, length in waiting.items():
                if other < len(row) and base + row[other] + prices[other] < length:
                    waiting[other], via[other] = base + row[other] + prices[other], origin
        for each, length in settled.items():
            prices[each] += waiting[origin] - length
        while origin in via:
            serves[origin] = serves[via[origin]]
            origin = via[origin]
        serves[origin] = new
    return sum(costs[call][origin] for origin, call in serves.items())


def main() -> None:
    cases = [(hot_spots(), 10), (moving_district(), 7), (rounds(), 9), (chain_of_faults(), 8)]
    for number, (stream, crews) in enumerate(cases, 1):
        calls = list(islice(stream, CALLS))
        write(f"{number}.in", [[CALLS, crews], *calls])
        write(f"{number}.ans", [[least_cost(calls, crews)]])


def write(name: str, rows: Iterable[Iterable[int]]) -> None:
    path = Path(__file__).parent / "testdata" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(" ".join(map(str, row)) + "\n" for row in rows), newline="\n")


if __name__ == "__main__":
    main()
