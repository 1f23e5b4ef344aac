def play(pull, arms, rounds):
    for turn in range(rounds):
        pull(turn % arms)
