import random


def minimize(f, dimensions, budget):
    """Nelder and Mead's simplex, started anew around the best point whenever it collapses."""
    best = (f([0.0] * dimensions), [0.0] * dimensions)
    while True:
        size = random.uniform(1, 4)
        corners = [[x + size * (i == j) for j, x in enumerate(best[1])] for i in range(dimensions)]
        best = min(best, descend(f, [best, *((f(point), point) for point in corners)]))


def descend(f, simplex):
    def along(start, end, share):
        point = [a + share * (b - a) for a, b in zip(start, end, strict=True)]
        return f(point), point

    while True:
        simplex.sort()
        *kept, worst = simplex
        if worst[0] - kept[0][0] < 1e-3 * kept[0][0] + 1e-14:
            return kept[0]
        centre = [sum(axis) / len(kept) for axis in zip(*(point for _, point in kept), strict=True)]
        trial = along(centre, worst[1], -1)
        if trial < kept[0]:
            trial = min(trial, along(centre, worst[1], -2))
        elif trial >= kept[-1]:
            trial = along(centre, min(trial, worst)[1], 0.5)
        if trial < worst:
            simplex = [*kept, trial]
        else:
            simplex = [kept[0], *(along(kept[0][1], point, 0.5) for _, point in simplex[1:])]
