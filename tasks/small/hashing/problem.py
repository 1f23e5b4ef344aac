"""The score is the number of slots used, as a percentage of the number of keys."""

from collections import defaultdict

from scoring import evaluator, numbers

SLOTS = 1009
KEYS = [(f"{a}{b}{digit}",) for a in "abcdef" for b in "abcdef" for digit in range(8)]


@evaluator
def evaluate(candidate: str) -> tuple[float, str]:
    hashes = numbers(candidate, "hash_key", KEYS)
    slots = defaultdict(list)
    for (key,), number in hashes.items():
        slots[int(number) % SLOTS].append(key)
    fullest = max(slots.values(), key=len)
    return len(slots) / len(
        KEYS
    ), f"{len(KEYS)} keys used {len(slots)} of {SLOTS} slots. The fullest holds {fullest[:3]}."
