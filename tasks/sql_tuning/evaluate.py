"""The candidate and the original query run in separate sandboxes, and their rows are compared here."""

import math
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import Any

from terrarium import call_python

DATABASE, ORIGINAL = (Path(__file__).with_name(name).read_text() for name in ("database.py", "seed.sql"))


def measure(seed: int, query: str) -> dict[str, Any]:
    (call,) = call_python(DATABASE, "measure", [[seed, query]], seconds=5)
    return {"error": call.error} if call.error else dict(call.value)


@cache
def original(seed: int) -> tuple[list[Any], int]:
    result = measure(seed, ORIGINAL)
    return result["rows"], result["steps"]


def evaluate(candidate: str, example: dict[str, Any]) -> tuple[float, dict[str, str]]:
    result = measure(example["seed"], candidate)
    if "error" in result:
        return 0, {"feedback": result["error"]}
    rows, steps = original(example["seed"])
    for number, (given, expected) in enumerate(zip_longest(result["rows"], rows, fillvalue="no row"), 1):
        if given != expected:
            return 0, {"feedback": f"Row {number}: got {given!s:.200}, expected {expected}."}
    return math.log2(1 + steps / result["steps"]), {
        "feedback": f"The rows are right, in {result['steps']} steps against the original's {steps}.",
        "plan": "\n".join(result["plan"]),
    }
