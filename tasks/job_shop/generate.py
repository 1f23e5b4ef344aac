"""Write testdata/ beside this file. Each .ans is a lower bound on the cost."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from random import Random
from typing import NamedTuple

rng = Random(202)


def pick(low: int, high: int) -> int:
    # Only random() is promised to give the same numbers in every version of Python.
    return low + int(rng.random() * (high - low + 1))


class Job(NamedTuple):
    colour: int
    machines: list[int]
    durations: list[int]


def route(m: int, halls: int) -> list[int]:
    """Return the machines in a random order that finishes each hall before it enters the next."""
    return sorted(range(1, m + 1), key=lambda machine: ((machine - 1) * halls // m, rng.random()))


def bound(jobs: list[Job], changeover: int) -> int:
    """No schedule is shorter than a job, or than one machine's lead-in, work, changeovers and lead-out."""
    least = max(sum(job.durations) for job in jobs)
    changes = len({job.colour for job in jobs}) - 1
    for machine in jobs[0].machines:
        steps = [(job.durations, job.machines.index(machine)) for job in jobs]
        before = min(sum(durations[:step]) for durations, step in steps)
        work = sum(durations[step] for durations, step in steps)
        after = min(sum(durations[step + 1 :]) for durations, step in steps)
        least = max(least, before + work + changes * changeover + after)
    return least


def main() -> None:
    # Jobs, machines, halls, colours, changeover, and the longest duration of each kind of step.
    cases = [
        (20, 20, 1, 3, 15, [99]),
        (40, 15, 2, 4, 40, [60]),
        (30, 30, 1, 8, 25, [20, 20, 200]),
        (40, 30, 3, 2, 50, [40, 120]),
    ]
    for number, (n, m, halls, colours, changeover, longest) in enumerate(cases, 1):
        jobs = []
        for _ in range(n):
            durations = [pick(1, longest[pick(0, len(longest) - 1)]) for _ in range(m)]
            jobs.append(Job(pick(1, colours), route(m, halls), durations))
        rows = [[job.colour, *chain(*zip(job.machines, job.durations, strict=True))] for job in jobs]
        write(f"{number}.in", [[n, m, changeover], *rows])
        write(f"{number}.ans", [[bound(jobs, changeover)]])


def write(name: str, rows: Iterable[Iterable[int]]) -> None:
    path = Path(__file__).parent / "testdata" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(" ".join(map(str, row)) + "\n" for row in rows), newline="\n")


if __name__ == "__main__":
    main()
