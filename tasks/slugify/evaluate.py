"""The score is the percentage of titles that get the right slug. Feedback quotes only unscored titles."""

import random

from terrarium import call_python

SCORED_WORDS = "river stone quiet market green paper night garden small winter open road"
PRACTICE_WORDS = "red fox big day new map"

# Each rule is a title and its slug, easiest first. Capital letters stand for capitalised words.
RULES = [
    ("{a}", "{a}"),
    ("{A}", "{a}"),
    ("{a} {b}", "{a}-{b}"),
    ("{A} {B} {c}", "{a}-{b}-{c}"),
    ("{A}!", "{a}"),
    ("{A}, {b}?", "{a}-{b}"),
    ("{A} {n}: {b}", "{a}-{n}-{b}"),
    ("  {a} {b} ", "{a}-{b}"),
    ("{A}   {b}", "{a}-{b}"),
    ("{A}-{b} {c}", "{a}-{b}-{c}"),
    ("{A} - {B}", "{a}-{b}"),
    ("{a}_{b}/{c}", "{a}-{b}-{c}"),
    ("{A}'s {b}", "{a}s-{b}"),
    ("{A} & {B}", "{a}-and-{b}"),
    ("{A} {accented}", "{a}-{plain}"),
    ("{n}% {a}", "{n}-percent-{a}"),
]
ACCENTS = str.maketrans("aeiou", "áèïöû")


def cases(words: str, each: int) -> list[tuple[str, str]]:
    rng, made = random.Random(words), []
    for title, slug in RULES:
        for _ in range(each):
            a, b, c = rng.sample(words.split(), 3)
            fill = {"a": a, "b": b, "c": c, "A": a.title(), "B": b.title(), "n": str(rng.randint(2, 99))}
            fill |= {"accented": b.translate(ACCENTS), "plain": b}
            made.append((title.format_map(fill), slug.format_map(fill)))
    return made


PRACTICE, SCORED = cases(PRACTICE_WORDS, 1), cases(SCORED_WORDS, 4)


def evaluate(candidate: str) -> tuple[float, dict[str, str]]:
    calls = call_python(candidate, "slugify", [[title] for title, _ in PRACTICE + SCORED], seconds=2)
    right = sum(call.value == slug for (_, slug), call in zip(SCORED, calls[len(PRACTICE) :], strict=True))
    misses = [
        call.error or f"slugify({title!r}) gave {call.value!r:.40}, expected {slug!r}"
        for (title, slug), call in zip(PRACTICE, calls, strict=False)
        if call.value != slug
    ]
    lines = [f"{right} of {len(SCORED)} titles are right.", *list(dict.fromkeys(misses))[:3]]
    return 100 * right / len(SCORED), {"feedback": "\n".join(lines)}
