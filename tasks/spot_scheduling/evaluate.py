"""An example is a job with a trace of spot availability, which the candidate learns one hour at a time."""

from functools import cache
from typing import Any, NamedTuple

from terrarium import python_session

PRICES = {"wait": 0, "spot": 1, "on_demand": 3}


class Job(NamedTuple):
    work_left: int
    running: str = "wait"
    restart_left: int = 0


def step(job: Job, action: str, restart: int) -> Job:
    if action == "wait":
        return Job(job.work_left)
    restart_left = job.restart_left if action == job.running else restart
    return Job(job.work_left, action, restart_left - 1) if restart_left else Job(job.work_left - 1, action)


@cache
def cheapest(work: int, restart: int, trace: str) -> int:
    """Return the lowest cost for one who knows the whole trace."""
    costs = {Job(work): 0}
    for hour, spot in enumerate(trace):
        after: dict[Job, int] = {}
        for job, cost in costs.items():
            for action in ["wait", "on_demand", "spot"][: 2 + int(spot) if job.work_left else 1]:
                new, total = step(job, action, restart), cost + PRICES[action]
                if new.work_left < len(trace) - hour and total < after.get(new, total + 1):
                    after[new] = total
        costs = after
    return min(costs.values())


def evaluate(candidate: str, example: dict[str, Any]) -> tuple[float, dict[str, str]]:
    work, restart, trace = example["work"], example["restart"], example["trace"]
    job = Job(work)
    actions: list[str] = []
    with python_session(candidate, seconds=2) as session:
        for hour, spot in enumerate(trace):
            clock = {"hours_left": len(trace) - hour, "spot_available": spot == "1", "restart": restart}
            call = session.call("decide", job._asdict() | clock)
            if call.value not in list(PRICES):
                problem = call.error or f"decide returned {call.value!r:.40}, not one of {list(PRICES)}"
                return 0, {"feedback": f"Hour {hour}: {problem}"}
            actions.append("wait" if (call.value, spot) == ("spot", "0") else call.value)
            job = step(job, actions[-1], restart)
            if not job.work_left:
                break
    timeline = "".join({"wait": ".", "spot": "s", "on_demand": "D"}[action] for action in actions)
    info = {"timeline": f"spot: {trace}\nran:  {timeline}"}
    if job.work_left:
        return 0, {"feedback": f"Missed the deadline with {job.work_left} hours of work left.", **info}
    cost, best = sum(PRICES[action] for action in actions), cheapest(work, restart, trace)
    safe, restarting = PRICES["on_demand"] * (work + restart), len(actions) - actions.count("wait") - work
    return 100 * max(0, safe - cost) / (safe - best), {
        "feedback": f"Cost {cost}, against {safe} on demand and {best} with hindsight."
        f" {restarting} hours went on restarts.",
        **info,
    }
