def cost(dx, dy, home):
    return (dx * dx + dy * dy) ** 0.5 - 0.3 * home
