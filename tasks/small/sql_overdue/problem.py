"""The score is the F1 of the rows."""

from random import Random

from scoring import evaluator, overlap, query

LOANS = [
    (id, rng.randint(1, 22), rng.randint(0, 1), rng.choice(["book", "film"]))
    for id, rng in enumerate(map(Random, range(200)))
]
OVERDUE = [
    [id] for id, days, returned, kind in LOANS if not returned and days > (7 if kind == "film" else 14)
]


@evaluator
def evaluate(candidate: str) -> tuple[float, str]:
    rows = query(candidate, "loans(id, days, returned, kind)", LOANS)
    lines = [f"Gave {len(rows)} rows, expected {len(OVERDUE)}, each with only an id."]
    lines += [
        f"{loan} is overdue, but missing." for loan in LOANS if [loan[0]] in OVERDUE and [loan[0]] not in rows
    ][:1]
    lines += [f"{loan} is not overdue." for loan in LOANS if [loan[0]] in rows and [loan[0]] not in OVERDUE][
        :1
    ]
    return overlap(rows, OVERDUE), "\n".join(lines)
