"""Each nutrient scores the smaller of its amount and its target, as a share of the larger."""

from operator import mul
from statistics import fmean

from scoring import Invalid, evaluator, ratio, settings

FOODS = ["rice", "beans", "cheese"]
# A nutrient's target in grams, and its share of each food's weight.
NUTRIENTS = {
    "protein": (30, [0.025, 0.08, 0.25]),
    "carbohydrate": (90, [0.28, 0.23, 0.01]),
    "fat": (20, [0.003, 0.005, 0.33]),
}


@evaluator
def evaluate(candidate: str) -> tuple[float, str]:
    grams = settings(candidate, FOODS)
    if min(grams) < 0:
        raise Invalid("No amount may be negative.")
    shares, lines = [], []
    for name, (target, contents) in NUTRIENTS.items():
        amount = sum(map(mul, grams, contents))
        shares.append(ratio(amount, target))
        lines.append(f"{amount:.0f} g of {name}")
    return fmean(shares), f"The meal has {', '.join(lines)}."
