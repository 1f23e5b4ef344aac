def dedupe(tags):
    first = {}
    for tag in tags:
        first.setdefault(tag.strip().lower(), tag)
    return [tag for key, tag in first.items() if key]
