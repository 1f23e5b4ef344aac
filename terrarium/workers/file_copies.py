"""Copy a user's files under another root, for a cluster's worker or a sandbox."""

from collections.abc import Mapping
from pathlib import Path


def copy_engine_files(root: Path, engine_files: Mapping[Path, Mapping[Path, bytes]]) -> dict[Path, Path]:
    """Write the files that each engine file requires under `root`. Return each engine file's copy."""
    for files in engine_files.values():
        for file, content in files.items():
            copy = map_under_root(root, file)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
    return {file: map_under_root(root, file) for file in engine_files}


def map_under_root(root: Path, path: Path) -> Path:
    """Return `path` under `root`. Relative paths between files are preserved."""
    return root / path.relative_to(path.anchor)
