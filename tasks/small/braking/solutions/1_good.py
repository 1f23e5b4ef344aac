def distance(speed):
    return speed + 0.08 * speed**2
