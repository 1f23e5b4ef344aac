def dedupe(tags):
    return tags
