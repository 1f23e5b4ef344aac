import math


def play(pull, arms, rounds):
    wins, tries = [1] * arms, [2] * arms
    for turn in range(rounds):
        daring = 0.5 * (1 - turn / rounds)
        arm = max(range(arms), key=lambda arm: wins[arm] / tries[arm] + daring / math.sqrt(tries[arm]))
        wins[arm] += pull(arm)
        tries[arm] += 1
