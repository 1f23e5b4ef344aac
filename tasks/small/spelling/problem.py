"""The score is the percentage of typing errors that are corrected to the word that was meant."""

from random import Random

from scoring import evaluator, numbers

KNOWN = [
    "stone",
    "notes",
    "store",
    "stream",
    "master",
    "market",
    "remark",
    "garden",
    "danger",
    "winter",
    "writer",
    "wander",
]


def mistyped(word: str, rng: Random) -> list[str]:
    at = rng.randrange(len(word) - 1)
    head, one, two, tail = word[:at], word[at], word[at + 1], word[at + 2 :]
    return [head + middle + tail for middle in (two + one, two, one + one + two, "x" + two)]


MEANT = {typo: word for word in KNOWN for typo in mistyped(word, Random(word))}


@evaluator
def evaluate(candidate: str) -> tuple[float, str]:
    likeness = numbers(candidate, "similarity", [(typo, word) for typo in MEANT for word in KNOWN])
    chosen = {typo: max(KNOWN, key=lambda word: likeness[typo, word]) for typo in MEANT}
    misses = [
        f"{typo!r} became {chosen[typo]!r}, not {word!r}."
        for typo, word in MEANT.items()
        if chosen[typo] != word
    ]
    return 1 - len(misses) / len(MEANT), "\n".join(misses[:2]) or "Every word is right."
