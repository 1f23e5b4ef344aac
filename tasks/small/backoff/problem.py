"""An outage scores its length as a share of the time to reconnect, or 0 if the retries run out."""

from itertools import accumulate
from statistics import fmean

from scoring import evaluator, numbers

RETRIES = 10
OUTAGES = [1000 ** ((step + 0.5) / 200) for step in range(200)]


def promptness(times: list[float]) -> list[float]:
    return [next((outage / time for time in times if time >= outage), 0) for outage in OUTAGES]


@evaluator
def evaluate(candidate: str) -> tuple[float, str]:
    delays = numbers(candidate, "delay", [(retry,) for retry in range(1, RETRIES + 1)])
    times = list(accumulate(max(0, delay) for delay in delays.values()))
    shares = promptness(times)
    return fmean(shares), (
        f"The first retry came after {times[0]:.4g} seconds and the last after {times[-1]:.4g}."
        f" {shares.count(0)} of {len(OUTAGES)} outages lasted longer."
    )
