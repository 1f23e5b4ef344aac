"""Follow whichever of three rules has lately had the most hits in a cache of its own."""

from collections import Counter
from itertools import count

clock, last, seen, fading = count(), {}, Counter(), Counter()
RULES = [seen.get, fading.get, lambda key: -last[key]]
shadows, merits = [[] for _ in RULES], [0.0 for _ in RULES]


def evict(requests, cached):
    for key in requests:
        last[key] = next(clock)
        seen[key] += 1
        fading[key] += 1.015 ** last[key]
        for index, (rule, shadow) in enumerate(zip(RULES, shadows, strict=True)):
            merits[index] = 0.96 * merits[index] + (key in shadow)
            if key not in shadow:
                if len(shadow) == len(cached):
                    shadow.remove(min(reversed(shadow), key=rule))
                shadow.append(key)
    return min(reversed(cached), key=RULES[merits.index(max(merits))])
