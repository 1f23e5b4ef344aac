"""The record of a cached directory's files, against which the directory is validated."""

import hashlib
import os
from pathlib import Path

import orjson


def get_manifest_path(directory: Path) -> Path:
    """The manifest is beside `directory`, so that programs that mount the directory do not see it."""
    return directory.with_suffix(".manifest")


def build_manifest(directory: Path) -> bytes:
    """Return JSON with the size, modification time and content hash of each entry under `directory`."""
    rows = []
    for parent, directory_names, file_names in os.walk(directory):
        for path in (Path(parent, name) for name in (*directory_names, *file_names)):
            file_stat = path.lstat()
            name = os.fsencode(path.relative_to(directory)).hex()
            rows.append((name, file_stat.st_size, file_stat.st_mtime_ns, _hash_entry(path)))
    return orjson.dumps(rows)


def is_intact(directory: Path, *, reads_contents: bool = False) -> bool:
    """Return whether every entry in the manifest is unchanged.

    Unless `reads_contents`, a file is read only if its size or its modification time differs.
    """
    try:
        for name, size, mtime_ns, content_hash in orjson.loads(get_manifest_path(directory).read_bytes()):
            path = os.path.join(os.fsencode(directory), bytes.fromhex(name))  # noqa: PTH118
            file_stat = os.lstat(path)
            is_suspect = reads_contents or (file_stat.st_size, file_stat.st_mtime_ns) != (size, mtime_ns)
            if is_suspect and _hash_entry(Path(os.fsdecode(path))) != content_hash:
                return False
    except (OSError, TypeError, ValueError):
        return False
    return directory.is_dir()


def _hash_entry(path: Path) -> str:
    if path.is_symlink():
        return f"symlink to {path.readlink()!r}"
    if path.is_dir():
        return "directory"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
