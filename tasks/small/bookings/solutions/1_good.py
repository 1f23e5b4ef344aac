def priority(start, end, pay):
    return pay / (end - start + 2) ** 0.8
