"""Keep evaluations that write one path outside their working directories from running at the same time.

Python code locks each path before it writes it. A subprocess cannot be observed, so the files that it may
have written are examined afterwards. If any has changed, the task's later evaluations run one at a time.
"""

import errno
import fcntl
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Literal

from terrarium._util import paths
from terrarium.sandbox import cores
from terrarium.task.python.workspace import Workspace, iter_entries

CACHE_NAME = "shared_paths"
MAX_EXAMINED_ENTRIES = 2000
ABSOLUTE_PATH = re.compile(r"(?<![\w.:/})])/[\w.+@-]+(?:/[\w.+@-]+)+")
UNSHARED_PREFIXES = ("/dev/null", "/dev/std", "/dev/fd/", "/dev/tty", "/proc/", "/sys/")


@cache
def _open_lock_file(pid: int, cache_setting: str | None) -> int:
    """Open the file in which each name locks one byte. The kernel detects deadlocks between such locks."""
    return os.open(
        paths.get_cache_directory(CACHE_NAME) / f"{os.uname().nodename}.lock", os.O_RDWR | os.O_CREAT
    )


def _get_lock_fd() -> int:
    return _open_lock_file(os.getpid(), os.environ.get("TERRARIUM_CACHE"))


def acquire_lock(name: str, is_exclusive: bool = True) -> bool:
    """Lock `name` until `release_locks`. Return False if waiting for it would deadlock."""
    offset = int.from_bytes(hashlib.sha256(os.fsencode(name)).digest()[:7])
    mode = fcntl.LOCK_EX if is_exclusive else fcntl.LOCK_SH
    with suppress(BlockingIOError, PermissionError):
        fcntl.lockf(_get_lock_fd(), mode | fcntl.LOCK_NB, 1, offset)
        return True
    try:
        with cores.report_waiting():  # The wait does not count towards the evaluation's timeout.
            fcntl.lockf(_get_lock_fd(), mode, 1, offset)
    except OSError as error:
        if error.errno == errno.EDEADLK:
            return False
        raise
    return True


def release_locks() -> None:
    fcntl.lockf(_get_lock_fd(), fcntl.LOCK_UN)


class SubprocessWrites:
    """Detects writes to shared paths by a task's subprocesses. Workers share the result through a file."""

    def __init__(self, task_directory: Path, key: str, code: str) -> None:
        self._task_directory = task_directory
        self._state_path = paths.get_cache_directory(CACHE_NAME) / key
        self._named_paths: set[str] = set()
        self.has_conflict = False
        """Whether the last evaluation may have used a path while another evaluation wrote it."""
        self.record_command(code)

    def record_command(self, text: str) -> None:
        """Add the absolute paths in `text` to those that are examined."""
        if len(self._named_paths) < MAX_EXAMINED_ENTRIES:
            named_paths = ABSOLUTE_PATH.findall(text)
            self._named_paths.update(path for path in named_paths if not path.startswith(UNSHARED_PREFIXES))

    def _read_state(self) -> Literal["unknown", "private", "shared"]:
        if self._state_path.with_suffix(".shared").exists():
            return "shared"
        return "private" if self._state_path.with_suffix(".private").exists() else "unknown"

    @contextmanager
    def monitor(self, observed_paths: list[set[str]], workspace: Workspace) -> Iterator[None]:
        """Run one evaluation, alone unless the task is known to write no shared path but `observed_paths`."""
        state = self._read_state()
        acquire_lock(str(self._state_path), is_exclusive=state != "private")
        if self._read_state() != state:  # Another worker found out during the wait.
            release_locks()
            state = self._read_state()
            acquire_lock(str(self._state_path), is_exclusive=state != "private")
        self.has_conflict = False
        if state == "shared":
            yield
            return
        # The file system's clock is coarser than `time.time`, so a file provides the start time.
        start_marker = workspace.root / "start"
        start_marker.touch()
        try:
            yield
        finally:
            changed_paths = set(self._iter_changed_paths(start_marker.stat().st_mtime_ns))
            changed_paths = changed_paths.difference(*observed_paths)
            is_shared = any(not workspace.find_original_path(path) for path in changed_paths)
            self.has_conflict = is_shared and state == "private"
            if is_shared or state == "unknown":
                self._state_path.with_suffix(".shared" if is_shared else ".private").touch()

    def _iter_changed_paths(self, start_time_ns: int) -> Iterator[str]:
        task_entries = islice(iter_entries(self._task_directory), MAX_EXAMINED_ENTRIES)
        task_paths = [entry.path for entry in task_entries]
        for path in [*task_paths, *self._named_paths]:
            name = path.rpartition("/")[2]
            if name.startswith(".") or name.endswith((".pyc", ".log")):
                continue
            with suppress(OSError):
                file = Path(path)
                if file.stat().st_mtime_ns >= start_time_ns and file.is_file():
                    yield str(file.resolve())
