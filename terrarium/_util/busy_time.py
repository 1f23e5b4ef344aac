"""Measure the fraction of its time in which an evaluation needs a core, rather than waiting for I/O."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from io import FileIO

MIN_MEASURED_SECONDS = 0.02
"""A shorter evaluation counts as fully busy, because a thread switch would be mistaken for waiting."""


@dataclass
class _BusyTime:
    seconds: float = 0


_process_busy_time = _BusyTime()
_evaluation_busy_time: ContextVar[_BusyTime | None] = ContextVar("busy", default=None)


@contextmanager
def count_as_busy() -> Iterator[None]:
    """Count the block's wall time as busy, for work that runs outside this process, as in the sandbox."""
    start_time = time.monotonic()
    try:
        yield
    finally:
        (_evaluation_busy_time.get() or _process_busy_time).seconds += time.monotonic() - start_time


class RunDelay:
    """Reads the time that a process has spent in the kernel's run queue, waiting for a core."""

    def __init__(self, process: int | str) -> None:
        self._schedstat: FileIO | None = None
        with suppress(OSError):  # The process is remote, or the kernel has no scheduler statistics.
            self._schedstat = FileIO(f"/proc/{process}/schedstat")

    def read(self) -> float:
        try:
            return int(os.pread(self._schedstat.fileno(), 128, 0).split()[1]) / 1e9 if self._schedstat else 0
        except OSError:  # The process has exited.
            return 0

    def close(self) -> None:
        if self._schedstat:
            self._schedstat.close()
        self._schedstat = None


def start_measurement(*, shares_process: bool) -> Callable[[], float]:
    """Return a function that gives this evaluation's busy fraction of the time since this call."""
    total, get_cpu_time = (
        (_BusyTime(), time.thread_time) if shares_process else (_process_busy_time, time.process_time)
    )
    _evaluation_busy_time.set(total)

    def read_busy_seconds() -> float:
        with closing(RunDelay("thread-self")) as delay:
            return get_cpu_time() + sum(os.times()[2:4]) + delay.read() + total.seconds

    def get_busy_fraction() -> float:
        seconds = time.monotonic() - start_time
        return (
            min((read_busy_seconds() - initial_busy_seconds) / seconds, 1)
            if seconds > MIN_MEASURED_SECONDS
            else 1
        )

    start_time, initial_busy_seconds = time.monotonic(), read_busy_seconds()
    return get_busy_fraction
