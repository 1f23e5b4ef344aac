def play(pull, arms, rounds):
    arm = 0
    for _ in range(rounds):
        if not pull(arm):
            arm = (arm + 1) % arms
