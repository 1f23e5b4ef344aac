"""Rewrite the report periodically during a sweep, in a subprocess so that the server is not blocked."""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path
from time import monotonic

from terrarium._util.children import attach_to_parent, spawn_child

MIN_INTERVAL_SECONDS = 30
IDLE_TIME_FACTOR = 10
"""The minimum ratio of the pause after a refresh to the duration of that refresh."""


class ReportRefresher:
    def __init__(self, output_directory: Path, remaining_run_count: int) -> None:
        self._output_directory = output_directory
        self._process: subprocess.Popen[bytes] | None = None
        self._stack = ExitStack()
        self._start_time = monotonic()
        self._next_refresh_time = self._start_time + MIN_INTERVAL_SECONDS
        self._reported_run_count = remaining_run_count

    def poll(self, remaining_run_count: int) -> None:
        now = monotonic()
        if self._process and self._process.poll() is not None:
            self.close()
            duration = now - self._start_time
            self._next_refresh_time = now + max(MIN_INTERVAL_SECONDS, IDLE_TIME_FACTOR * duration)
        is_stale = remaining_run_count != self._reported_run_count
        if is_stale and not self._process and now > self._next_refresh_time:
            self._start_time, self._reported_run_count = now, remaining_run_count
            child = spawn_child(
                __name__, str(self._output_directory), environment=os.environ, log=subprocess.DEVNULL
            )
            self._process = self._stack.enter_context(child)

    def close(self) -> None:
        self._stack.close()
        self._process = None


if __name__ == "__main__":
    [output_directory] = attach_to_parent()
    os.setpriority(os.PRIO_PROCESS, 0, 19)
    from terrarium.report import load

    load(output_directory).write(output_directory, quick=True)
