import random


def minimize(f, dimensions, budget):
    best, step = [0.0] * dimensions, 2.0
    lowest = f(best)
    for _ in range(budget - 1):
        point = [x + random.gauss(0, step) for x in best]
        if (value := f(point)) < lowest:
            best, lowest, step = point, value, step * 1.5
        else:
            step *= 0.9
