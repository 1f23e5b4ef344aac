"""A repeat may differ in case or spaces. Only feedback shows that empty tags are dropped."""

from random import Random

from scoring import WORDS, Case, by_cases


def draw(rng: Random) -> Case:
    kept = [rng.choice([word, word, word, word.title()]) for word in rng.sample(WORDS, rng.randint(2, 4))]
    tags = list(kept)
    for tag in rng.sample(kept, rng.randint(1, 2)):
        repeat = rng.choice([tag, tag, tag, tag, tag.upper(), tag.swapcase(), f" {tag}", ""])
        tags.insert(rng.randint(tags.index(tag) + 1, len(tags)), repeat)
    return [tags], kept


evaluate = by_cases("dedupe", draw)
