"""Cached directories that sandboxes mount read-only. Each is validated before use, and rebuilt if damaged."""

import fcntl
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from terrarium.errors import UsageError
from terrarium.sandbox import locks, manifest, pool

VALIDATION_INTERVAL_FACTOR = 100
"""A validation is trusted for this multiple of its duration, which bounds its cost per evaluation."""

_valid_until: dict[Path, float] = {}
_inodes: dict[Path, int] = {}
_enclosing_builds: ContextVar[tuple[Path, ...]] = ContextVar("enclosing_builds", default=())


def ensure_directory(path: Path, populate: Callable[[Path], None]) -> Path:
    """Return the directory `path`. If it is missing or damaged, build it with `populate`."""
    if time.monotonic() < _valid_until.get(path, 0):
        return path
    remove_abandoned_builds(path.parent)
    start_time = time.monotonic()
    if manifest.is_intact(path):
        end_time = time.monotonic()
        _valid_until[path] = end_time + VALIDATION_INTERVAL_FACTOR * (end_time - start_time)
    else:
        with _reject_cycle(path), locks.acquire_lock(path.with_suffix(".lock")):
            if not manifest.is_intact(path):
                _build_directory(path, populate)
    inode = path.stat().st_ino
    if _inodes.get(path, inode) != inode:  # Idle sandboxes still mount the deleted directory.
        pool.close_idle_instances()
    _inodes[path] = inode
    return path


def clear_validation_cache() -> None:
    """Make the next use of each directory validate it, in this process and in its later forks."""
    _valid_until.clear()


def invalidate_damaged_directories(parent: Path) -> list[Path]:
    """Hash every file of the entries in `parent`. Return the damaged ones, which their next use rebuilds."""
    remove_abandoned_builds(parent)
    entries = [path.with_suffix("") for path in sorted(parent.glob("*.manifest"))]
    damaged = [path for path in entries if not manifest.is_intact(path, reads_contents=True)]
    for path in damaged:
        manifest.get_manifest_path(path).unlink(missing_ok=True)
    clear_validation_cache()
    return damaged


def remove_abandoned_builds(parent: Path) -> None:
    """Delete the partial directories in `parent` whose builders were killed."""
    for partial_path in parent.glob("*.partial"):
        with suppress(OSError), _lock_directory(partial_path) as is_locked:
            if is_locked:
                shutil.rmtree(partial_path)


@contextmanager
def _reject_cycle(path: Path) -> Iterator[None]:
    """Reject a build that needs its own result, and would wait forever for a lock that it holds."""
    if path in _enclosing_builds.get():
        raise UsageError("its build depends on its own result")
    token = _enclosing_builds.set((*_enclosing_builds.get(), path))
    try:
        yield
    finally:
        _enclosing_builds.reset(token)


def _build_directory(path: Path, populate: Callable[[Path], None]) -> None:
    new_path = Path(tempfile.mkdtemp(dir=path.parent))
    with _lock_directory(new_path):  # Locked before it gets the suffix, so that it never looks abandoned.
        partial_path = new_path.rename(new_path.with_suffix(".partial"))
        try:
            contents = partial_path / "contents"
            contents.mkdir()
            populate(contents)
            make_readable(contents)
            (partial_path / "manifest").write_bytes(manifest.build_manifest(contents))
            _move_tree(contents, path)
            (partial_path / "manifest").replace(manifest.get_manifest_path(path))
        finally:
            shutil.rmtree(partial_path, ignore_errors=True)


def _move_tree(source: Path, target: Path) -> None:
    """Move `source` onto `target`, and keep existing directories, which running sandboxes may mount."""
    is_target_directory = target.is_dir() and not target.is_symlink()
    is_source_directory = source.is_dir() and not source.is_symlink()
    if is_source_directory and is_target_directory:
        for child in list(source.iterdir()):
            _move_tree(child, target / child.name)
        return
    if is_target_directory:
        shutil.rmtree(target)
    elif is_source_directory:
        target.unlink(missing_ok=True)
    source.replace(target)


@contextmanager
def _lock_directory(directory: Path) -> Iterator[bool]:
    """Try to lock `directory`, and yield whether that succeeded. NFS cannot lock a directory."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        is_locked = False
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_locked = True
        yield is_locked
    finally:
        os.close(descriptor)


def make_readable(root: Path) -> None:
    """Let the sandbox's user read everything under `root`, regardless of the umask."""
    for parent, _, names in os.walk(root):
        Path(parent).chmod(0o755)
        for path in (Path(parent, name) for name in names):
            mode = path.lstat().st_mode
            if stat.S_ISREG(mode) and not mode & stat.S_IROTH:
                path.chmod(0o755 if mode & stat.S_IXUSR else 0o644)
