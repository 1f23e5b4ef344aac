"""Find the first path at which two JSON values differ."""

import json
from typing import Any, NamedTuple


class Difference(NamedTuple):
    path: str
    first: str
    second: str


def find_difference(path: str, first: Any, second: Any) -> Difference | None:
    if isinstance(first, list) and isinstance(second, list):
        first, second = dict(enumerate(first)), dict(enumerate(second))
    if isinstance(first, dict) and isinstance(second, dict):
        differences = (
            find_difference(f"{path}.{key}", first.get(key), second.get(key)) for key in first | second
        )
        return next(filter(None, differences), None)
    return None if first == second else Difference(path, json.dumps(first)[:80], json.dumps(second)[:80])
