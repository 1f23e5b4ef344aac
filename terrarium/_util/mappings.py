"""Nested dictionaries."""

from collections.abc import Mapping
from typing import Any


def merge_mappings(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` updated with `overrides`. Nested dictionaries are merged in the same way."""
    return {**base} | {
        key: merge_mappings(base[key], item)
        if isinstance(item, dict) and isinstance(base.get(key), dict)
        else item
        for key, item in overrides.items()
    }
