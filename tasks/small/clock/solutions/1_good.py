def clock(seconds):
    sign = "-" * (seconds < 0)
    minutes, seconds = divmod(abs(seconds), 60)
    if minutes < 60:
        return f"{sign}{minutes}:{seconds:02}"
    return f"{sign}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
