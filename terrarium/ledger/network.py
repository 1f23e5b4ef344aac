"""Support for a ledger on a file system that several machines may share, such as NFS.

SQLite stores the index of its write-ahead log in shared memory, which other machines cannot access. On such
a file system the writer uses a private index, and a reader uses a copy for as long as the log exists.
"""

import platform
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from terrarium.errors import UsageError

# Any other type is treated as shared, because that protocol is safe on every file system.
LOCAL_FILE_SYSTEMS = {
    *("apfs", "bcachefs", "btrfs", "ecryptfs", "exfat", "ext2", "ext3", "ext4", "f2fs", "fuseblk", "hfs"),
    *("fuse.fuse-overlayfs", "jfs", "ntfs3", "overlay", "ramfs", "rootfs", "tmpfs", "vfat", "xfs", "zfs"),
}
# The directory lock uses flock, and SQLite uses fcntl. Both must be visible to the other machines.
SHARED_LOCK_FILE_SYSTEMS = {"ceph", "lustre", "nfs", "nfs4"}
LOCAL_LOCK_OPTIONS = {
    "nolock",
    "local_lock=all",
    "local_lock=flock",
    "local_lock=posix",
    "localflock",
    "noflock",
}
LOG_HEADER_BYTES = 32
COPY_ATTEMPTS = 10


def find_mount(path: Path) -> tuple[str, set[str]]:
    """Return the type and the mount options of the file system that contains `path`."""
    from psutil import disk_partitions

    real = path.resolve()
    mounts = [
        partition for partition in disk_partitions(all=True) if real.is_relative_to(partition.mountpoint)
    ]
    # Of two mounts at the same path, as with an automounter, the later one is in use.
    mount = max(reversed(mounts), key=lambda partition: len(partition.mountpoint), default=None)
    return (mount.fstype, set(mount.opts.split(","))) if mount else ("", set())


def is_shared(ledger: Path) -> bool:
    return find_mount(ledger)[0] not in LOCAL_FILE_SYSTEMS


def needs_copy(ledger: Path) -> bool:
    """Return whether another machine may be writing, in which case opening `ledger` could corrupt it."""
    return get_log_path(ledger).exists() and is_shared(ledger)


@contextmanager
def acquire_host_lock(ledger: Path) -> Iterator[None]:
    """If file locks are not shared between machines, lock `ledger` with a file that holds the host name."""
    kind, options = find_mount(ledger)
    if kind in LOCAL_FILE_SYSTEMS or (kind in SHARED_LOCK_FILE_SYSTEMS and not options & LOCAL_LOCK_OPTIONS):
        yield
        return
    lock_file, machine = ledger.with_suffix(".host"), platform.node()
    try:
        with lock_file.open("x", encoding="utf-8") as file:
            file.write(machine)
    except FileExistsError:
        other = lock_file.read_text(encoding="utf-8", errors="replace")
        if other != machine:
            raise UsageError(
                f"a sweep on the machine {other[:80]!r} may still be writing {ledger}, and this file system "
                f"({kind}) does not share locks; if that sweep has ended, delete {lock_file}"
            ) from None
    try:
        yield
    finally:
        lock_file.unlink(missing_ok=True)


@contextmanager
def open_snapshot(ledger: Path) -> Iterator[Path]:
    """Yield `ledger` if it is safe to open, and otherwise the path of a consistent copy."""
    for _ in range(COPY_ATTEMPTS):
        if not needs_copy(ledger):
            yield ledger
            return
        with TemporaryDirectory(prefix="terrarium-") as temporary_directory:
            if _copy_ledger(ledger, Path(temporary_directory)):
                yield Path(temporary_directory, ledger.resolve().name)
                return
    raise UsageError(f"{ledger} changes faster than it can be copied; read it when its sweep has ended")


def _copy_ledger(ledger: Path, directory: Path) -> bool:
    """Copy `ledger` and its log to `directory`. Return False if the log restarted during the copy.

    Otherwise the log contains every page that changed while the file was copied.
    """
    before = _read_log_header(ledger)
    # Use a subprocess: closing the file in the writer's process would release SQLite's POSIX lock.
    process = subprocess.run(["cp", ledger.resolve(), get_log_path(ledger), directory], capture_output=True)
    if before is None or before != _read_log_header(ledger):
        return False
    if process.returncode:
        raise UsageError(
            f"cannot copy {ledger} to read it: {process.stderr.decode(errors='replace').strip()}"
        )
    return True


def get_log_path(ledger: Path) -> Path:
    return Path(f"{ledger.resolve()}-wal")


def _read_log_header(ledger: Path) -> bytes | None:
    """Return the log's header, whose salt changes whenever the log restarts, or None if there is no log."""
    try:
        with get_log_path(ledger).open("rb") as log:
            return log.read(LOG_HEADER_BYTES)
    except FileNotFoundError:
        return None
