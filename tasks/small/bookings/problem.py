"""The score is the pay as a percentage of the most possible, over 10 calendars."""

from random import Random
from statistics import fmean

from scoring import evaluator, numbers

Booking = tuple[int, int, int]
HOURS = 100


def requests(rng: Random) -> list[Booking]:
    starts = [rng.randrange(HOURS - 30) for _ in range(30)]
    return [(start, start + rng.randint(1, 30), rng.randint(1, 50)) for start in starts]


def optimum(bookings: list[Booking]) -> int:
    best = [0]
    for hour in range(1, HOURS):
        best.append(max([best[-1], *(best[start] + pay for start, end, pay in bookings if end == hour)]))
    return best[-1]


CALENDARS = [requests(Random(seed)) for seed in range(10)]


@evaluator
def evaluate(candidate: str) -> tuple[float, str]:
    priority = numbers(candidate, "priority", [booking for each in CALENDARS for booking in each])
    shares, hours = [], []
    for bookings in CALENDARS:
        taken: list[Booking] = []
        for start, end, pay in sorted(bookings, key=priority.__getitem__, reverse=True):
            if all(end <= other[0] or other[1] <= start for other in taken):
                taken.append((start, end, pay))
        shares.append(sum(pay for _, _, pay in taken) / optimum(bookings))
        hours += [end - start for start, end, _ in taken]
    return (
        fmean(shares),
        f"Earned {fmean(shares):.0%} of the most possible. Bookings took {fmean(hours):.0f} hours each.",
    )
