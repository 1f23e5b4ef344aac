"""Populate, measure, collect and clear the directories in which a program can write."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from . import channel

HOME = "/sandbox"
SCRATCH_DIRECTORIES = (HOME, "/tmp", "/dev/shm")
ENTRY_BYTES = 1024  # Empty files take kernel memory too.
MAX_COLLECTED_FILES = 10_000
MAX_DEPTH = 64
MAX_PATH = 2048

writable_directories = list(SCRATCH_DIRECTORIES)  # `serve_jobs` adds this sandbox's `View.scratch`.


def _prepare_path(name: str) -> Path:
    path = Path(HOME, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_inputs(files: dict[str, int], links: dict[str, str]) -> None:
    for name, size in files.items():
        fd = os.open(_prepare_path(name), os.O_WRONLY | os.O_CREAT, 0o755)
        channel.read_into(fd, size)
        os.close(fd)
    for name, target in links.items():
        _prepare_path(name).symlink_to(target)


def measure_disk_usage() -> int:
    return sum(
        (disk.f_blocks - disk.f_bfree) * disk.f_frsize + (disk.f_files - disk.f_ffree) * ENTRY_BYTES
        for disk in map(os.statvfs, writable_directories)
    )


def _walk_directory(directory: str, depth: int = 0) -> Iterator["os.DirEntry[str]"]:
    """Yield the entries under `directory` in post-order, regardless of their permissions."""
    with os.scandir(directory) as entries:
        sorted_entries = sorted(entries, key=lambda entry: entry.name)
    for entry in sorted_entries:
        if entry.is_dir(follow_symlinks=False):
            Path(entry).chmod(0o700)
            if depth < MAX_DEPTH and len(os.fsencode(entry)) < MAX_PATH:
                yield from _walk_directory(entry.path, depth + 1)
        yield entry


def _restore_permissions(directory: str) -> None:
    with suppress(PermissionError):  # In that case the program could not change the mode either.
        Path(directory).chmod(0o1777)
    os.utime(directory)


def collect_files(remaining_bytes: int) -> dict[str, bytes]:
    """Read regular files, up to `remaining_bytes` in total. Sparse and linked files can exceed the disk."""
    _restore_permissions(HOME)
    files: dict[str, bytes] = {}
    for entry in _walk_directory(HOME):
        with suppress(OSError, UnicodeError):
            entry.path.encode()
            file_status = entry.stat(follow_symlinks=False)
            if (
                stat.S_ISREG(file_status.st_mode)
                and file_status.st_size <= remaining_bytes
                and len(files) < MAX_COLLECTED_FILES
            ):
                Path(entry).chmod(0o600)
                files[entry.path[len(HOME) + 1 :]] = Path(entry).read_bytes()
                remaining_bytes -= file_status.st_size
    return files


def _clear_directory(directory: str) -> None:
    _restore_permissions(directory)
    pending = [directory]
    while pending:
        subtree = pending.pop()
        for entry in _walk_directory(subtree):
            if not entry.is_dir(follow_symlinks=False):
                Path(entry).unlink()
            elif any(Path(entry).iterdir()):  # Beyond MAX_DEPTH or MAX_PATH, so move it to the top.
                pending.append(f"{directory}/{os.urandom(8).hex()}")
                Path(entry).rename(pending[-1])
            else:
                Path(entry).rmdir()
        if subtree != directory:
            Path(subtree).rmdir()


def clear_directories() -> bool:
    """Clear every writable directory. Return False on failure, after which the sandbox must not be reused."""
    try:
        for directory in [*writable_directories, *filter(os.path.isdir, ["/dev/mqueue"])]:
            _clear_directory(directory)
    except OSError:
        return False
    return True
