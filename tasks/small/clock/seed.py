def clock(seconds):
    return f"0:{seconds}"
