from itertools import count

clock, last = count(), {}


def evict(requests, cached):
    last.update(zip(requests, clock, strict=False))
    return min(cached, key=last.get)
