"""Untracked files that the commands need, such as build outputs."""

import re
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from terrarium.errors import UsageError
from terrarium.task.repository import git

MAX_BYTES = 64 * 2**20
# Only version files are copied: other ignored files may contain secrets, which a candidate could print.
_VERSION_FILE = re.compile(r"_*version_*\.py")
_MISSING = re.compile(r".*(?:No module named|cannot import name|No such file|not found|Cannot find).*")


def read_version_files(directory: Path) -> dict[str, bytes]:
    """Return the ignored version files that tools such as setuptools-scm and hatch-vcs generate."""
    ignored = git.list_untracked(directory, "--ignored", "--exclude-standard", "--directory")
    return read_files(
        directory, [name for name in ignored if _VERSION_FILE.fullmatch(PurePosixPath(name).name)]
    )


def read_files(directory: Path, names: Collection[str]) -> dict[str, bytes]:
    files = {name: directory / name for name in names if (directory / name).is_file()}
    if sum(file.stat().st_size for file in files.values()) > MAX_BYTES:
        raise UsageError(
            f"the included files of {directory} are larger than the limit of {MAX_BYTES >> 20} MB"
        )
    return {name: file.read_bytes() for name, file in files.items()}


def suggest_missing_file(directory: Path, output: str, copied: Collection[str]) -> str:
    """Return a hint if a command's `output` reports a missing file that was not copied, or else ""."""
    tokens = set(re.findall(r"[\w-]+", " ".join(_MISSING.findall(output))))
    untracked = git.list_untracked(directory, "--directory") if tokens else []
    for name in untracked:
        if name not in copied and PurePosixPath(name).name.partition(".")[0] in tokens:
            return f". {name} is not committed, so it was not copied: list it under `include` in task.yaml"
    if "_version" in tokens:
        return ". If a build writes _version.py, install the project once in your checkout: pip install -e ."
    if module := re.search(r"No module named '?(\w+)'?$", output, re.MULTILINE):
        return f". If {module[1]} is a dependency, name its package under `requirements` in task.yaml"
    return ""
