"""Prices have cents, signs, separators and units. Only feedback shows the last two forms."""

from random import Random

from scoring import Case, by_cases


def draw(rng: Random) -> Case:
    whole = rng.randint(1, 99)
    small, large = whole + rng.choice([0.25, 0.5, 0.75]), whole * 1000 + rng.randint(0, 999)
    text, amount = rng.choice(
        [
            (f"{whole}", whole),
            (f"{small:.2f}", small),
            (f"${whole}", whole),
            (f"${small:.2f}", small),
            (f"{large:,}", large),
            (f"${large:,}.50", large + 0.5),
            (f"{whole} USD", whole),
            (f"{whole}k", whole * 1000),
            (f"({whole})", -whole),
            ("free", 0),
        ]
    )
    return [text], float(amount)


evaluate = by_cases("parse_price", draw)
