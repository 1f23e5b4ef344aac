"""File locks between processes, which are released when their holder dies or is suspended."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from terrarium._util import paths

POLL_SECONDS = 0.002
CHECK_SECONDS = 0.25
"""How often a waiter checks whether the holder is suspended."""

_open_fds: set[int] = set()


def try_lock(path: Path) -> int | None:
    """Return a descriptor that holds the lock, or None if it is taken."""
    try:
        fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    except FileNotFoundError:  # The cache was emptied.
        path.parent.mkdir(parents=True, exist_ok=True)
        return try_lock(path)
    _open_fds.add(fd)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BaseException as error:
        release_lock(fd)
        if isinstance(error, BlockingIOError):
            return None
        raise
    return fd


def release_lock(fd: int) -> None:
    _open_fds.discard(fd)
    os.close(fd)


def wait_for_any(paths: list[Path]) -> tuple[int, int]:
    """Lock the first of `paths` to become free, and return its index and descriptor."""
    last_check_time = time.monotonic()
    while True:
        for index, path in enumerate(paths):
            if (fd := try_lock(path)) is not None:
                return index, fd
        time.sleep(POLL_SECONDS)
        if time.monotonic() - last_check_time > CHECK_SECONDS:
            last_check_time = time.monotonic()
            _remove_suspended_locks(paths)


@contextmanager
def acquire_lock(path: Path) -> Iterator[None]:
    """Lock `path` to avoid duplicate work. A suspended holder loses the lock, so the work must be atomic."""
    _, fd = wait_for_any([path])
    try:
        yield
    finally:
        release_lock(fd)


def claim_cache_directory(name: str) -> Path:
    """Return a subdirectory of the cache `name` that no other process claims while this one lives.

    It may contain the files of an earlier owner. Reuse bounds the number of these directories.
    """
    root = paths.get_cache_directory(f"{name}/{os.uname().nodename}")  # Machines may share a home directory.
    root.chmod(0o700)
    index = next(index for index in count() if try_lock(root / f"{index}.lock") is not None)
    directory = root / str(index)
    directory.mkdir(exist_ok=True)
    directory.chmod(0o755)
    return directory


def _remove_suspended_locks(paths: list[Path]) -> None:
    """Remove each lock file whose holder is stopped. The next waiter creates and locks a new file."""
    with suppress(OSError):  # Only Linux has /proc/locks.
        rows = [line.split() for line in Path("/proc/locks").read_text().splitlines()]
        holders = [(int(row[5].rpartition(":")[2]), row[4]) for row in rows if row[1] == "FLOCK"]
        for path in paths:
            inode = path.stat().st_ino
            if any(held_inode == inode and _is_stopped(pid) for held_inode, pid in holders):
                path.unlink()


def _is_stopped(pid: str) -> bool:
    return Path("/proc", pid, "stat").read_bytes().rpartition(b")")[2].split()[0] == b"T"


def _close_in_child() -> None:
    for fd in list(_open_fds):
        release_lock(fd)


os.register_at_fork(after_in_child=_close_in_child)
