def priority(value, weight, volume):
    return value / (weight / 300 + volume / 100)
