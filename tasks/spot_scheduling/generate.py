"""Write the traces: `python generate.py`. Spot machines come and go in spells of random length."""

import json
import random
from pathlib import Path

HOURS = 96
SIZES = {"train": 8, "val": 8, "test": 24}


def job(rng: random.Random) -> dict[str, int | str]:
    up, down = rng.choice([5, 8, 14]), rng.choice([5, 8, 14])
    trace, available = "", rng.random() < 0.5
    while len(trace) < HOURS:
        trace += "01"[available] * (1 + int(rng.expovariate(1 / (up if available else down))))
        available = not available
    if "1" * 12 not in trace[:HOURS]:  # With no long spell there might be nothing to save.
        return job(rng)
    return {"work": rng.randint(52, 76), "restart": rng.randint(1, 2), "trace": trace[:HOURS]}


if __name__ == "__main__":
    for split, size in SIZES.items():
        rng = random.Random(split)
        lines = [json.dumps(job(rng)) + "\n" for _ in range(size)]
        Path(__file__).with_name(f"{split}.jsonl").write_text("".join(lines))
