from collections import Counter

seen = Counter()


def evict(requests, cached):
    seen.update(requests)
    return min(reversed(cached), key=seen.get)
