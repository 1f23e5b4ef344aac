from difflib import SequenceMatcher


def similarity(a, b):
    return SequenceMatcher(None, a, b).ratio() + (sorted(a) == sorted(b)) / 4
