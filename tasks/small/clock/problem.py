"""Times run from seconds to hours. Only feedback shows that some are negative."""

from random import Random

from scoring import Case, by_cases


def draw(rng: Random) -> Case:
    hours, minutes, seconds = rng.choice([0, 0, rng.randint(1, 20)]), rng.randint(0, 25), rng.randint(1, 59)
    total = 3600 * hours + 60 * minutes + seconds
    text = f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"
    return ([-total], f"-{text}") if rng.random() < 0.1 else ([total], text)


evaluate = by_cases("clock", draw)
