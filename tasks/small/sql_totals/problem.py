"""The score is the F1 of the rows. Some orders have no status, and those count."""

from collections import Counter
from random import Random

from scoring import evaluator, overlap, query

STATUSES = ["paid"] * 7 + ["cancelled", "cancelled", None]
ORDERS = [
    (f"c{rng.randrange(40)}", rng.randint(5, 90), rng.choice(STATUSES)) for rng in map(Random, range(160))
]


@evaluator
def evaluate(candidate: str) -> tuple[float, str]:
    totals: Counter[str] = Counter()
    for customer, amount, status in ORDERS:
        if status != "cancelled":
            totals[customer] += amount
    expected = [list(row) for row in totals.items()]
    rows = query(candidate, "orders(customer, amount, status)", ORDERS)
    feedback = f"Gave {len(rows)} rows, expected {len(expected)}."
    if missing := next((row for row in expected if row not in rows), None):
        feedback += (
            f" {missing} is missing. Its orders: {[order[1:] for order in ORDERS if order[0] == missing[0]]}"
        )
    return overlap(rows, expected), feedback
