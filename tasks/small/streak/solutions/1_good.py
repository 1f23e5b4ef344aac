from itertools import groupby


def longest_run(items):
    return max((len(list(run)) for _, run in groupby(items)), default=0)
