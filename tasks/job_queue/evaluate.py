"""The score is the least possible fine as a percentage of the fine paid, over 20 queues."""

import random
from functools import cache
from itertools import accumulate
from statistics import fmean

from terrarium import call_python

QUEUES, JOBS = 20, 10

Job = tuple[int, int, int]


def evaluate(candidate: str) -> tuple[float, dict[str, str]]:
    jobs = [job for queue in range(QUEUES) for job in waiting(queue)]
    rank = {}
    for job, call in zip(jobs, call_python(candidate, "priority", jobs, seconds=2), strict=True):
        if not isinstance(call.value, int | float):
            return 0, {"feedback": f"priority{job}: {call.error or f'{call.value!r:.40} is not a number'}"}
        rank[job] = -call.value
    paid = [fines(sorted(waiting(queue), key=rank.__getitem__)) for queue in range(QUEUES)]
    least = [optimum(waiting(queue)) for queue in range(QUEUES)]
    late = fmean(sum(fine > 0 for fine in each) for each in paid)
    return fmean(100 * best / sum(each) for best, each in zip(least, paid, strict=True)), {
        "feedback": f"On average {late:.1f} of {JOBS} jobs were late, and the fines were"
        f" {fmean(map(sum, paid)):.0f}. The least possible is {fmean(least):.0f}."
    }


def fines(order: list[Job]) -> list[int]:
    ends = accumulate(hours for hours, _, _ in order)
    return [fine * max(0, end - deadline) for (_, fine, deadline), end in zip(order, ends, strict=True)]


@cache
def waiting(queue: int) -> tuple[Job, ...]:
    rng = random.Random(queue)
    return tuple((rng.randint(1, 20), rng.randint(1, 10), rng.randint(5, 60)) for _ in range(JOBS))


@cache
def optimum(jobs: tuple[Job, ...]) -> int:
    """Try each job as the last. It ends at the same time whatever the order of the rest."""
    end = sum(hours for hours, _, _ in jobs)
    costs = (
        fine * max(0, end - deadline) + optimum(jobs[:last] + jobs[last + 1 :])
        for last, (_, fine, deadline) in enumerate(jobs)
    )
    return min(costs, default=0)
