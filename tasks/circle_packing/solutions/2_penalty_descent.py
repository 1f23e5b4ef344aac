import math
import random

N = 26


def relax(circles):
    """Grow every circle while overlaps push back, ever more gently."""
    for growth in (0.01, 0.003, 0.001, 0.0002, 0.00002):
        pairs = [
            (a, b)
            for i, a in enumerate(circles)
            for b in circles[:i]
            if growth == 0.01 or math.dist(a[:2], b[:2]) < a[2] + b[2] + 0.05
        ]
        for _ in range(150):
            for circle in circles:
                circle[2] += growth
                for axis in (0, 1):
                    for side, room in ((1, circle[axis]), (-1, 1 - circle[axis])):
                        if (over := circle[2] - room) > 0:
                            circle[axis] += side * over / 2
                            circle[2] -= over / 2
            for a, b in pairs:
                dx, dy = a[0] - b[0], a[1] - b[1]
                apart = math.hypot(dx, dy)
                if (push := (a[2] + b[2] - apart) / 4) > 0:
                    for circle, side in ((a, push / apart), (b, -push / apart)):
                        circle[0] += side * dx
                        circle[1] += side * dy
                        circle[2] -= push
    for a in circles:
        room = [math.dist(a[:2], b[:2]) - b[2] for b in circles if b is not a]
        a[2] = min(a[0], a[1], 1 - a[0], 1 - a[1], *room) - 1e-12
    return circles


def pack():
    starts = [[[random.random(), random.random(), 0.02] for _ in range(N)] for _ in range(6)]
    return max(map(relax, starts), key=lambda circles: sum(circle[2] for circle in circles))
