"""One running program: its start, its output, and its limits."""

import os

from .meter import Meter
from .protocol import MB, Message
from .spawn import spawn_program

MAX_STORED_STDERR_BYTES = 1 << 16


class RunningProgram:
    def __init__(self, spec: Message) -> None:
        self.spec = spec
        self.limits = spec["limits"]
        self.meter = Meter()
        self.stdout, self.stderr = bytearray(), bytearray()
        self.pipes: dict[int, bytearray] = {}
        self._byte_counts: dict[int, int] = {}
        self.stdin_reader: int | None = None
        self.output_file: int | None = None
        self.exceeded_limit: str | None = None
        self.exit_code: int | None = None
        self.wall_seconds = 0.0
        self.disk_bytes = 0

    def capture(self, buffer: bytearray) -> int:
        """Return the writing end of a pipe that `drain` empties into `buffer`."""
        source, sink = os.pipe()
        self.pipes[source] = buffer
        return sink

    def drain(self, pipe: int) -> bool:
        chunk = os.read(pipe, 1 << 16)
        text = self.pipes[pipe]
        max_bytes = max_stored_bytes = self.limits["output_bytes"]
        if text is self.stderr and self.limits["stderr_bytes"]:
            max_bytes, max_stored_bytes = self.limits["stderr_bytes"], MAX_STORED_STDERR_BYTES
        text += chunk[: max_stored_bytes - len(text)]
        self._byte_counts[pipe] = self._byte_counts.get(pipe, 0) + len(chunk)
        if self._byte_counts[pipe] > max_bytes:
            self.exceeded_limit = self.exceeded_limit or "output"
        return bool(chunk)

    def start(self, fds: list[int], directory: str, other_process_count: int) -> None:
        max_file_bytes = max(
            self.limits["disk_mb"] * MB, self.limits["output_bytes"] if self.output_file else 0
        )
        self.pid = spawn_program(self.spec, fds, directory, max_file_bytes, other_process_count)
        self.pidfd = os.pidfd_open(self.pid)

    def check_limits(self) -> str | None:
        """Return the first limit that was exceeded, if any."""
        limits = self.limits
        output_bytes = os.fstat(self.output_file).st_size if self.output_file else 0
        for name, is_exceeded in [
            ("disk", self.disk_bytes > limits["disk_mb"] * MB),
            ("memory", self.meter.memory > limits["memory_mb"] * MB),
            ("output", output_bytes > limits["output_bytes"]),
            ("time", self.meter.cpu > limits["cpu_seconds"] or self.wall_seconds > limits["wall_seconds"]),
        ]:
            if is_exceeded and not self.exceeded_limit:
                self.exceeded_limit = name
        return self.exceeded_limit

    def finish(self) -> Message:
        """Return the program's result. All of its processes must have exited."""
        for pipe in self.pipes:
            os.set_blocking(pipe, False)
            try:
                while self.drain(pipe):
                    pass
            except BlockingIOError:  # The write end is in a socket's queue, which the kernel frees later.
                pass
        for fd in [*self.pipes, self.pidfd]:
            os.close(fd)
        if self.stdin_reader:
            os.close(self.stdin_reader)
        return {
            "status": self.check_limits() or ("error" if self.exit_code else "ok"),
            "exit_code": self.exit_code,
            "cpu_seconds": self.meter.cpu,
            "wall_seconds": self.wall_seconds,
            "memory_mb": self.meter.memory / MB,
            "stdout": len(self.stdout),
            "stderr": len(self.stderr),
        }
