"""Words have silent letters, pairs of vowels, and y as a vowel."""

from random import Random

from scoring import Case, by_cases

BY_COUNT = {
    1: "cat bird milk desk frog rain boat tree house cake bridge sky gym jumped moon",
    2: "river garden pencil window rabbit apple candle happy teacher mountain lion sunshine",
    3: "banana animal hospital umbrella family beautiful telephone radio holiday bicycle",
    4: "helicopter calculator information watermelon television avocado",
}


def draw(rng: Random) -> Case:
    return rng.choice([([word], count) for count, words in BY_COUNT.items() for word in words.split()])


evaluate = by_cases("syllables", draw)
