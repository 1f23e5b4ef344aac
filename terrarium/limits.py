"""The documented size limits of requests and their contents."""

from typing import Any

CANDIDATE_BYTES = 1 << 20
FEEDBACK_BYTES = 64 << 10
REQUEST_BYTES = 64 << 20
JSON_DEPTH = 64
WORKSPACE_BYTES = 32 << 20
COMMAND_SECONDS = 120
LOG_BYTES = 1 << 20


def exceeds_max_depth(value: Any) -> bool:
    """Whether a JSON value's lists and objects nest more than `JSON_DEPTH` deep."""
    level: list[Any] = [[value]]
    for _ in range(JSON_DEPTH + 1):
        children = (container.values() if isinstance(container, dict) else container for container in level)
        if not (level := [item for items in children for item in items if isinstance(item, dict | list)]):
            return False
    return True
