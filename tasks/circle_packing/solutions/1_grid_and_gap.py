def pack():
    grid = [[0.1 + 0.2 * (i % 5), 0.1 + 0.2 * (i // 5), 0.1 - 1e-12] for i in range(25)]
    return [*grid, [0.2, 0.2, 0.0414]]
