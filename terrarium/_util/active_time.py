"""A monotonic clock that excludes the time for which this process is suspended, as by Ctrl-Z."""

import threading
import time
from functools import cache

_HEARTBEAT_SECONDS = 0.1
_MAX_GAP_SECONDS = 1.0
"""The heartbeat thread reads the clock regularly, so a longer gap means that the process was suspended."""

_lock = threading.Lock()
_last_time: float | None = None
_suspended_seconds = 0.0


def get_time() -> float:
    """Return `time.monotonic()` minus the time for which the process was suspended."""
    global _last_time, _suspended_seconds
    _start_heartbeat()
    with _lock:
        current_time = time.monotonic()
        if _last_time is not None and current_time - _last_time > _MAX_GAP_SECONDS:
            _suspended_seconds += current_time - _last_time
        _last_time = current_time
        return current_time - _suspended_seconds


@cache
def _start_heartbeat() -> None:
    def run_heartbeat() -> None:
        while True:
            time.sleep(_HEARTBEAT_SECONDS)
            get_time()

    threading.Thread(target=run_heartbeat, name="terrarium-clock", daemon=True).start()
