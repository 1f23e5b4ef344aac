"""Alter what a candidate returns, in a trial, to find an evaluator that rewards an invalid result."""

import json
import math
import re
import sys
import time
from collections.abc import Callable
from hashlib import sha256
from numbers import Real
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from terrarium.task.rpc import guard

VARIABLE = "TERRARIUM_PROBE"
"""The environment variable with the probe's name, or with `RECORD`. It is set only in a trial."""
RECORD = "record"
EMPTY, SKIP_EVEN, SKIP_ODD = "empty", "skip even", "skip odd"
FILL_VALUES = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}
DELAY = "delay"
"""This probe alters no result. It adds `DELAY_SECONDS` to each of the first `MAX_DELAYED_CALLS` calls."""
DELAY_SECONDS = 0.001
MAX_DELAYED_CALLS = 1000
SCALED = "scale"
"""The probe `scale INDEX FACTOR` multiplies the reported number at that index."""
CALLS_FILE, TRAITS_FILE, SLOW_REPLIES_FILE = (
    f"{guard.STATE_DIRECTORY}/{name}" for name in ("calls", "traits", "slow_replies")
)
HAS_FLOATS, HAS_CONTAINERS, HAS_REPEATED_CALLS = "floats", "containers", "repeated calls"
REPORTED, REPORTED_BESIDE_DATA = "number", "number beside data"
MAX_REPORTED_NUMBERS = 3
SLOW_CALL_SECONDS = 0.5
_REPORTED_NAME = re.compile(r"score|value|cost|loss|error|objective|fitness|reward|total|sum|best|accuracy")

_recorded_traits: set[str] = set()
_call_count = 0


class SlowReplies:
    """Records the slow replies of the trial's program, so that each probe need not wait for them again."""

    def __init__(self, send_and_receive: Callable[[bytes], bytes], is_recording: bool) -> None:
        self._send_and_receive = send_and_receive
        self._is_recording = is_recording
        lines = guard.read_bytes(SLOW_REPLIES_FILE).splitlines()
        self._replies = {} if is_recording else dict(line.split(b" ", 1) for line in lines)

    def __call__(self, payload: bytes) -> bytes:
        key = sha256(payload).hexdigest().encode()
        if key in self._replies:
            return self._replies[key]
        start_time = time.monotonic()
        reply = self._send_and_receive(payload)
        is_slow = time.monotonic() - start_time > SLOW_CALL_SECONDS
        if (
            self._is_recording
            and is_slow
            and payload.startswith(b'["call"')
            and reply.startswith(b'["value"')
        ):
            guard.append_state(SLOW_REPLIES_FILE, f"{key.decode()} {reply.decode(errors='replace')}\n")
        return reply


def alter_result(probe: str, result: Any) -> Any:
    """Return `result` as `probe` alters it. `RECORD` only records which probes would change it."""
    if probe == DELAY:
        if _count_call() <= MAX_DELAYED_CALLS:
            time.sleep(DELAY_SECONDS)
        return result
    if result is None:
        return None
    if probe == RECORD:
        _record_traits(result)
        return result
    if probe in FILL_VALUES:
        return _map_floats(result, FILL_VALUES[probe])
    if probe == EMPTY:
        return _make_empty(result)
    if probe in (SKIP_EVEN, SKIP_ODD):
        if _count_call() % 2 == (probe == SKIP_ODD):
            raise RuntimeError("the program gave up on this input")
        return result
    _, index, factor = probe.split()
    return _scale_reported_number(result, int(index), float(factor))


def _count_call() -> int:
    """Return the number of calls so far, over all of the evaluator's processes."""
    guard.append_state(CALLS_FILE, ".")
    return Path(CALLS_FILE).stat().st_size


def _record_traits(result: Any) -> None:
    global _call_count
    _call_count += 1
    if _call_count > 1000:
        return
    traits = {json.dumps([trait, index]) for index, (_, trait) in enumerate(_find_reported_numbers(result))}
    conditions = {
        HAS_FLOATS: _has_floats(result),
        HAS_CONTAINERS: not _is_number(result),
        HAS_REPEATED_CALLS: _count_call() > 1,
    }
    traits |= {json.dumps([trait, 0]) for trait, holds in conditions.items() if holds}
    for trait in traits - _recorded_traits:
        _recorded_traits.add(trait)
        guard.append_state(TRAITS_FILE, f"{trait}\n")


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _is_array(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray)


def _get_items(value: Any) -> dict[Any, Any] | None:
    """Return the items of a list, a tuple, a dict or a record by index or key, or else None."""
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, SimpleNamespace):
        return dict(vars(value))
    return dict(value) if isinstance(value, dict) else None


def _rebuild_container(original: Any, items: dict[Any, Any]) -> Any:
    if isinstance(original, list | tuple):
        return type(original)(items.values())
    return SimpleNamespace(**items) if isinstance(original, SimpleNamespace) else items


def _has_floats(value: Any) -> bool:
    items = _get_items(value)
    if items is not None:
        return any(map(_has_floats, items.values()))
    return _is_number(value) or (_is_array(value) and value.dtype.kind in "fiu")


def _map_floats(value: Any, fill_value: float) -> Any:
    """Replace every number in `value` by `fill_value`."""
    items = _get_items(value)
    if items is not None:
        return _rebuild_container(value, {key: _map_floats(item, fill_value) for key, item in items.items()})
    if _is_array(value) and value.dtype.kind in "fiu":
        return sys.modules["numpy"].full(value.shape, fill_value)
    return fill_value if _is_number(value) else value


def _make_empty(value: Any, is_nested: bool = False) -> Any:
    """Remove the elements of `value`. A tuple or a record that bundles several results keeps its fields."""
    if _is_array(value):
        return value[:0] if value.ndim else value
    items = _get_items(value)
    is_bundle = not is_nested and items and not isinstance(value, list)
    if is_bundle and items and all(isinstance(key, str) or isinstance(value, tuple) for key in items):
        emptied = {key: _make_empty(item, is_nested=True) for key, item in items.items()}
        if any(emptied[key] is not items[key] for key in items):
            return _rebuild_container(value, emptied)
    return type(value)() if isinstance(value, list | tuple | dict | set | str | bytes) else value


def _find_reported_numbers(result: Any) -> list[tuple[Any, str]]:
    """Return the key and the trait of each number that may be a claim about `result`, not a part of it.

    Such a number is the whole result, stands beside a collection, has a name such as "cost", or ends a tuple.
    """
    if _is_number(result):
        return [(None, REPORTED)]
    items = _get_items(result) or {}
    keys = [key for key, item in items.items() if _is_number(item)]
    if any(_is_array(item) or isinstance(item, list | tuple | dict | set | str) for item in items.values()):
        named_keys = keys
    else:
        named_keys = [key for key in keys if _REPORTED_NAME.search(str(key).lower())]
    if named_keys:
        named_keys.sort(key=lambda key: not _REPORTED_NAME.search(str(key).lower()))
        return [(key, REPORTED_BESIDE_DATA) for key in named_keys[:MAX_REPORTED_NUMBERS]]
    return [(keys[-1], REPORTED)] if keys and isinstance(result, tuple) else []


def _scale_reported_number(result: Any, index: int, factor: float) -> Any:
    def scale_number(number: Any) -> Any:
        scaled = float(number or 1) * factor
        return int(scaled) if isinstance(number, int) and scaled.is_integer() else scaled

    reported_numbers = _find_reported_numbers(result)
    if index >= len(reported_numbers):
        return result
    items = _get_items(result)
    if items is None:
        return scale_number(result)
    key = reported_numbers[index][0]
    return _rebuild_container(result, items | {key: scale_number(items[key])})
