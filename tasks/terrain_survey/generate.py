"""Write testdata/ beside this file. Each .ans is the error of the best level map."""

from collections.abc import Iterable
from itertools import product
from pathlib import Path
from random import Random

rng = Random(505)


def pick(low: int, high: int) -> int:
    # Only random() is promised to give the same numbers in every version of Python.
    return low + int(rng.random() * (high - low + 1))


SIDE = 64
CELLS = list(product(range(SIDE), repeat=2))


def noise(*layers: tuple[int, int, int]) -> list[int]:
    """Add up smooth random layers, each given as (wavelength down, wavelength across, height)."""
    total = [0] * len(CELLS)
    for down, across, height in layers:
        knots = {knot: pick(-height, height) for knot in product(range(2 * SIDE), repeat=2)}
        top, left = pick(0, down), pick(0, across)
        for cell, (row, column) in enumerate(CELLS):
            # The shear keeps the knots off any regular grid of measurements.
            r, y = divmod(3 * (top + row) + column, 3 * down)
            c, x = divmod(3 * (left + column) + SIDE - row, 3 * across)
            upper = blend(knots[r, c], knots[r, c + 1], x, 3 * across)
            lower = blend(knots[r + 1, c], knots[r + 1, c + 1], x, 3 * across)
            total[cell] += blend(upper, lower, y, 3 * down)
    return total


def blend(a: int, b: int, part: int, whole: int) -> int:
    return a + (b - a) * part**2 * (3 * whole - 2 * part) // whole**3


def main() -> None:
    hills = noise((15, 15, 9000), (7, 7, 6000), (3, 3, 800))
    ridges = [-abs(height) for height in noise((30, 8, 9000), (9, 5, 1200))]
    plateaus = [height // 6000 for height in noise((13, 13, 9000), (6, 6, 2500))]
    islands = [max(height, 2000) for height in noise((12, 12, 9000), (5, 5, 3500))]
    cases = [(hills, 150), (ridges, 250), (plateaus, 300), (islands, 200)]
    for number, (land, allowed) in enumerate(cases, 1):
        low, high = min(land), max(land)
        floor, ceiling = pick(0, 150), pick(850, 999)
        heights = [floor + (height - low) * (ceiling - floor) // (high - low) for height in land]
        median = sorted(heights)[len(heights) // 2]
        rows = [heights[start : start + SIDE] for start in range(0, len(heights), SIDE)]
        write(f"{number}.in", [[SIDE, allowed], *rows])
        write(f"{number}.ans", [[sum(abs(height - median) for height in heights)]])


def write(name: str, rows: Iterable[Iterable[int]]) -> None:
    path = Path(__file__).parent / "testdata" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(" ".join(map(str, row)) + "\n" for row in rows), newline="\n")


if __name__ == "__main__":
    main()
