def evict(requests, cached):
    return cached[0]
