"""`ablate.ENGINE.OPTION=[...]`: one optimizer for each value, written as a composition of one engine."""

import json
import re
from collections.abc import Iterator
from typing import Any

from terrarium._util.hashing import compute_digest
from terrarium.config.overrides import build_nested_setting
from terrarium.errors import UsageError

MAX_NAME_LENGTH = 64
PLAIN_VALUE = re.compile(r"[a-z0-9]+([._-][a-z0-9]+)*")


def expand_ablations(settings: dict[str, Any]) -> dict[str, Any]:
    """Add each ablation to `compositions` and `optimizers`, so that it is handled like any optimizer."""
    rows: dict[str, Any] = {}
    for path, values in _iter_value_lists(settings.get("ablate") or {}, ()):
        engine, option = path[0], ".".join(path[1:])
        for value in values:
            name = format_row_name(engine, option, value)
            if name in rows:
                raise UsageError(f"ablate.{engine}.{option} lists {value!r} twice")
            rows[name] = {"engine": engine, "options": build_nested_setting(option, value)}
    compositions, optimizers = settings.get("compositions"), settings.get("optimizers") or []
    if not rows or not isinstance(compositions, dict):  # The schema reports a malformed `compositions`.
        return settings
    if conflict := next((name for name, row in rows.items() if compositions.get(name, row) != row), None):
        raise UsageError(f"compositions.{conflict} has the name of one of ablate's rows; rename it")
    optimizers = list(optimizers) if isinstance(optimizers, list | tuple) else [optimizers]
    added = [name for name in rows if name not in optimizers]
    return settings | {"compositions": compositions | rows, "optimizers": optimizers + added}


def format_row_name(engine: str, option: str, value: Any) -> str:
    """Return a name such as `refine-minibatch-5`. It depends only on the arguments, so it is stable."""
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True, default=str)
    name = re.sub(r"[^A-Za-z0-9_.-]+", "_", f"{engine}-{option}-")
    if isinstance(value, int | float):
        text = re.sub("^-", "minus", text).replace("+", "")
    if PLAIN_VALUE.fullmatch(text) and len(name + text) <= MAX_NAME_LENGTH:
        return name + text
    # The hash distinguishes values that differ only in letter case or in characters that a name excludes.
    slug = re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")[:16]
    prefix = (name + slug)[: MAX_NAME_LENGTH - 7].rstrip("-_.")
    return f"{prefix}-{compute_digest(engine, option, text).hex()[:6]}"


def _iter_value_lists(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _iter_value_lists(item, (*path, str(key)))
    elif isinstance(value, list | tuple) and value and len(path) > 1:
        yield path, list(value)
    elif value is not None:
        key_path = ".".join(["ablate", *path])
        raise UsageError(
            f"{key_path}={value!r} is invalid: expected ablate.ENGINE.OPTION=[A,B], "
            "with a list of one or more values"
        )
