"""Messages between the host and a supervisor: a JSON header, then the payloads whose sizes it lists."""

import json
from collections.abc import Callable
from typing import Any

Message = dict[str, Any]

MB = 1 << 20
OUTPUT = "output"


def encode_message(message: Message) -> bytes:
    header = json.dumps(message).encode()
    return len(header).to_bytes(4, "big") + header


def decode_message(read: Callable[[int], bytes]) -> Message:
    message: Message = json.loads(read(int.from_bytes(read(4), "big")))
    return message


def compute_starvation_timeout(wall_seconds: float) -> float:
    """Return the real time after which a program that is still waiting for a core is aborted."""
    return 30 + 20 * wall_seconds
