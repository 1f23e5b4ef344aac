import random


def minimize(f, dimensions, budget):
    for _ in range(budget):
        f([random.uniform(-5, 5) for _ in range(dimensions)])
