"""Words may hold a hyphen or an apostrophe, and more than a space may separate them."""

from random import Random

from scoring import WORDS, Case, by_cases

GAPS = [" "] * 8 + [", ", "  ", " - ", " 12 ", ",", "/"]


def draw(rng: Random) -> Case:
    words = rng.sample([*WORDS, "don't", "well-known"], rng.randint(2, 5))
    text = words[0].title() + "".join(rng.choice(GAPS) + word for word in words[1:])
    return [text + rng.choice(["", ".", "!"])], len(words)


evaluate = by_cases("count_words", draw)
