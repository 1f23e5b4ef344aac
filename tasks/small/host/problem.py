"""A URL may have or lack a scheme, a user, a port, a path and a query."""

from random import Random

from scoring import WORDS, Case, by_cases


def draw(rng: Random) -> Case:
    name, page = rng.sample(WORDS, 2)
    name += rng.choice([".example", ".test"])
    parts = [
        ["https://", "https://", "https://", "http://", "ftp://me@", ""],
        ["", "", "www."],
        [name, name, name, name.title()],
        ["", "", "", ":8080"],
        ["", f"/{page}", f"/{page}/1", f"?q={page}"],
    ]
    return ["".join(map(rng.choice, parts))], name


evaluate = by_cases("host", draw)
