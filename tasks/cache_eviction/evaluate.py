"""An example names a workload. Its trace is made here, and the candidate never sees a request ahead."""

import random
from collections.abc import Callable
from functools import cache
from typing import Any

from terrarium import python_session

SIZE, REQUESTS = 24, 800


class BadVictim(Exception):
    pass


@cache
def trace(workload: str, seed: int) -> list[int]:
    rng = random.Random(seed)
    weights = [1 / rank for rank in range(1, 151)]
    loop, phase = rng.randint(SIZE + 4, 2 * SIZE), rng.randint(100, 200)
    requests: list[tuple[str, int]] = []
    for time in range(REQUESTS):
        popular = ("popular", rng.choices(range(len(weights)), weights)[0])
        looping = ("loop", time % loop)
        requests.append(
            {
                "popular": popular,
                "scans": ("scan", time) if time % phase >= phase - 40 else popular,
                "loop": looping if rng.random() < 0.9 else popular,
                "shifting": (f"phase {time // phase}", int(rng.expovariate(1 / 12))),
                "mixed": looping if time // phase % 2 else popular,
            }[workload]
        )
    # A key's number must say nothing of its future.
    keys = dict(zip(dict.fromkeys(requests), rng.sample(range(10**6), REQUESTS), strict=False))
    return [keys[request] for request in requests]


def replay(requests: list[int], victim: Callable[[int, list[int]], int]) -> list[bool]:
    """Return whether each request hits. `victim` is given the time of a miss and the cache."""
    cached: list[int] = []
    hits = []
    for time, key in enumerate(requests):
        hits.append(key in cached)
        if not hits[-1]:
            if len(cached) == SIZE:
                cached.remove(victim(time, cached))
            cached.append(key)
    return hits


@cache
def most_hits(workload: str, seed: int) -> int:
    """Belady's rule, which is optimal: drop the key that is needed furthest ahead."""
    requests = trace(workload, seed)
    ahead = requests + sorted(set(requests))
    return sum(replay(requests, lambda time, cached: max(cached, key=lambda key: ahead.index(key, time))))


def evaluate(candidate: str, example: dict[str, Any]) -> tuple[float, dict[str, str]]:
    requests, told = trace(**example), 0

    def victim(time: int, cached: list[int]) -> int:
        nonlocal told
        call = session.call("evict", requests[told : time + 1], cached)
        told = time + 1
        if type(call.value) is not int or call.value not in cached:
            problem = call.error or f"evict returned {call.value!r:.40}, which is not in the cache."
            raise BadVictim(f"Request {time}: {problem}")
        return call.value

    try:
        with python_session(candidate, seconds=3) as session:
            hits = replay(requests, victim)
    except BadVictim as error:
        return 0, {"feedback": str(error)}
    best, course = most_hits(**example), [sum(hits[start : start + 100]) for start in range(0, REQUESTS, 100)]
    return 100 * sum(hits) / best, {
        "feedback": f"{sum(hits)} hits, where hindsight gets {best}. In each 100 requests: {course}."
    }
