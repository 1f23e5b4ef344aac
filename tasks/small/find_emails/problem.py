"""Addresses stand in brackets or before punctuation, beside handles that are no address."""

from random import Random

from scoring import WORDS, Case, by_cases, overlap


def draw(rng: Random) -> Case:
    a, b, c = rng.sample(WORDS, 3)
    user = rng.choice([a, a, f"{a}.{b}", f"{a}+{b}", f"{a}_7", f"o'{a}"])
    address = f"{user}@{rng.choice([c, c, f'mail.{c}', f'{b}-{c}'])}.example"
    form = rng.choice(["Ask {} today", "Ask {}.", "To <{}>", "{}, or @home", "mailto:{}", "2@5.50 from {}"])
    return [form.format(address)], [address]


evaluate = by_cases("find_emails", draw, overlap)
