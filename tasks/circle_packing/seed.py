def pack():
    return [[(i % 6 + 0.5) / 6, (i // 6 + 0.5) / 6, 0.083] for i in range(26)]
