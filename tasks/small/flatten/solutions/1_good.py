def flatten(items):
    if isinstance(items, dict):
        items = list(items.values())
    if isinstance(items, list):
        return [number for item in items for number in flatten(item)]
    return [] if items is None else [items]
