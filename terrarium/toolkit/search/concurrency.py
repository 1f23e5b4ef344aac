"""Concurrent requests whose outcome does not depend on thread timing."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")
Returned = TypeVar("Returned")


def together(work: Callable[[Job], Returned], jobs: Sequence[Job], workers: int = 32) -> list[Returned]:
    """Return `work(job)` for each job, run concurrently.

    The server answers identical requests in the order of their arrival, so equal jobs get their
    outcomes in sorted order. A resumed stage then sees what it saw the first time.
    """
    if len(jobs) < 2:
        return [work(job) for job in jobs]
    with ThreadPoolExecutor(workers) as pool:
        outcomes = list(pool.map(work, jobs))
    groups: dict[str, list[Returned]] = {}
    for job, outcome in zip(jobs, outcomes, strict=True):
        groups.setdefault(repr(job), []).append(outcome)
    queues = {key: iter(sorted(group, key=repr)) for key, group in groups.items()}
    return [next(queues[repr(job)]) for job in jobs]
