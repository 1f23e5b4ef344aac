"""The limits, mounts and result of a sandboxed program."""

import math
from dataclasses import dataclass, field
from typing import Literal

MAX_DISK_MB = 4096

Status = Literal["ok", "error", "time", "memory", "output", "disk"]


class SandboxError(BaseException):
    """The sandbox itself failed. Not an `Exception`, so that no evaluator converts it to a score."""


@dataclass(frozen=True)
class Limits:
    """Each limit covers the program together with every process that it starts."""

    cpu_seconds: float = 10
    wall_seconds: float | None = None
    """Twice `cpu_seconds` unless given. Time spent waiting for a busy core does not count."""
    memory_mb: float = 512
    """Resident memory, and the files that the program writes."""
    processes: int = 64
    """The number of concurrent processes and threads. Starting more fails."""
    disk_mb: float = 64
    """The size of the files that the program writes, in addition to its input files."""
    output_bytes: int = 1 << 20
    """For each of stdout and stderr."""
    stderr_bytes: int | None = None
    """A separate limit for stderr, of which only the first 64 KiB are then kept."""
    stack_mb: float = 8
    address_space_mb: float | None = None
    """For each process. An allocation beyond it fails, which the program may handle."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not 0 < value < math.inf:
                raise ValueError(f"the sandbox limit {name} must be a positive number, not {value!r}")
        if self.disk_mb > MAX_DISK_MB:
            raise ValueError(f"the sandbox limit disk_mb must be at most {MAX_DISK_MB}, not {self.disk_mb!r}")

    @property
    def effective_wall_seconds(self) -> float:
        return self.wall_seconds or 2 * self.cpu_seconds


@dataclass(frozen=True)
class View:
    """The additional directories of a sandbox, which are fixed when it starts."""

    mounts: tuple[tuple[str, str], ...] = ()
    """(host directory, sandbox path) pairs, mounted read-only."""
    scratch: tuple[str, ...] = ()
    """Writable directories, cleared after every job."""


DEFAULT_VIEW = View()


@dataclass(frozen=True)
class ProcessResult:
    status: Status
    """"ok", "error" for a non-zero exit or a signal, or the limit that was exceeded."""
    exit_code: int
    """Negative for a signal, as in `subprocess`."""
    stdout: bytes
    stderr: bytes
    cpu_seconds: float
    wall_seconds: float
    memory_mb: float
    files: dict[str, bytes] = field(default_factory=dict)
    """With `collect=True`, the regular files in the working directory when the program ended."""
