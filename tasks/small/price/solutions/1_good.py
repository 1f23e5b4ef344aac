import re


def parse_price(text):
    number = float(re.sub(r"[^\d.]", "", text) or 0)
    return number * (1000 if text.endswith("k") else -1 if text.startswith("(") else 1)
