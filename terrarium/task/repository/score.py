"""Parse the score from a benchmark's output."""

import re
from typing import Any

import orjson

from terrarium.task.repository.units import convert_unit

DEFAULT_METRIC = "score"
_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|[-+]?inf|nan)"


class CandidateFailed(Exception):
    """The candidate gets no score. The message is its feedback."""


def read_score(output: str, metric: str | None) -> tuple[float, dict[str, float]]:
    """Return the single score in `output`, and the other numeric fields if it is in a JSON object."""
    scores = find_scores(output, metric)
    if not scores:
        raise CandidateFailed(f"the benchmark printed no line such as '{metric or DEFAULT_METRIC}: 1.5'")
    # Neither the first nor the last can be trusted, since a candidate could have printed either.
    if len(scores) > 1:
        raise CandidateFailed(f"the benchmark must print exactly one score, but {len(scores)} lines hold one")
    return scores[0]


def find_scores(output: str, metric: str | None) -> list[tuple[float, dict[str, float]]]:
    """Return every score in `output`. Without a `metric`, that is "score" or a line with only a number."""
    name = metric or DEFAULT_METRIC
    alternatives = [rf"{re.escape(name)}\s*[:= ]\s*{_NUMBER}\s*([^\d\s.,]*)", *([] if metric else [_NUMBER])]
    pattern = re.compile("|".join(alternatives), re.IGNORECASE)
    scores: list[tuple[float, dict[str, float]]] = []
    lines = [output] if _parse_json_numbers(output) else output.splitlines()
    for line in map(str.strip, lines):
        if match := pattern.fullmatch(line):
            scores.append((convert_unit(float(match[1] or match[3]), match[2] or "", name), {}))
            continue
        numbers = _parse_json_numbers(line)
        if name in numbers:
            scores.append((numbers.pop(name), numbers))
    return scores


def _parse_json_numbers(text: str) -> dict[str, float]:
    try:
        value: Any = orjson.loads(text)
    except ValueError:
        return {}
    fields = value.items() if isinstance(value, dict) else ()
    return {name: float(number) for name, number in fields if type(number) in (int, float)}
