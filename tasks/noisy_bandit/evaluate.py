"""One game is a poor measure of a policy, on purpose: the best of many such scores is mostly luck.

An example only stands for one more game. The judge seeds `random` anew for each evaluation.
"""

import random
from typing import Any

from terrarium import python_session

ARMS, ROUNDS = 5, 100


class GameOver(Exception):
    """Ends the candidate's game. The message is why."""


def evaluate(candidate: str, example: dict[str, Any]) -> tuple[float, dict[str, str]]:
    chances = [random.uniform(0.1, 0.9) for _ in range(ARMS)]
    rewards: list[list[int]] = [[] for _ in range(ARMS)]

    def pull(*arguments: Any) -> int:
        if sum(map(len, rewards)) == ROUNDS:
            raise GameOver("It was stopped at a pull past the last round.")
        match arguments:
            case [int(arm)] if 0 <= arm < ARMS:
                rewards[arm].append(int(random.random() < chances[arm]))
                return rewards[arm][-1]
        raise GameOver(f"pull takes an arm from 0 to {ARMS - 1}, not {arguments!r:.40}.")

    try:
        with python_session(candidate, seconds=2, seed=random.getrandbits(32)) as session:
            ending = session.call("play", pull, ARMS, ROUNDS).error or ""
    except GameOver as stop:
        ending = str(stop)
    arms = "; ".join(
        f"{sum(paid)} in {len(paid)} pulls at {chance:.2f}"
        for chance, paid in zip(chances, rewards, strict=True)
    )
    return sum(map(sum, rewards)), {"feedback": f"The arms paid {arms}. {ending}".strip()}
