"""Read a commit from git's object store, never from the working tree."""

import io
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from terrarium.errors import UsageError

MAX_BYTES = 512 * 2**20
SYMLINK_MODE = "120000"
# A command started from a git hook inherits these, and would then work on another repository.
_LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


@dataclass(frozen=True)
class Entry:
    mode: str
    blob: str
    size: int


def run_git(
    directory: Path, *arguments: str, input: bytes = b"", env: Mapping[str, str] | None = None
) -> bytes:
    inherited = {name: value for name, value in os.environ.items() if name not in _LOCATION_VARIABLES}
    command = ["git", "--no-optional-locks", "--literal-pathspecs", "-C", str(directory), *arguments]
    try:
        process = subprocess.run(command, input=input, env={**inherited, **(env or {})}, capture_output=True)
    except FileNotFoundError:
        raise UsageError("a repository task needs git, which is not installed") from None
    if process.returncode:
        reason = process.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise UsageError(f"git {arguments[0]} failed in {directory}: {reason}")
    return process.stdout


def read_git_output(
    directory: Path, *arguments: str, input: bytes = b"", env: Mapping[str, str] | None = None
) -> str:
    return os.fsdecode(run_git(directory, *arguments, input=input, env=env)).removesuffix("\n")


@lru_cache(maxsize=8)
def list_entries(directory: Path, commit: str) -> dict[str, Entry]:
    """Return the files of `commit` under `directory`, keyed by relative path. Submodules are excluded."""
    entries_by_name = {}
    for record in run_git(directory, "ls-tree", "-r", "-z", "--long", commit).split(b"\0")[:-1]:
        metadata, _, name = record.decode(errors="replace").partition("\t")
        mode, kind, blob, size = metadata.split()
        if kind == "blob":
            entries_by_name[name] = Entry(mode, blob, int(size))
    if sum(entry.size for entry in entries_by_name.values()) > MAX_BYTES:
        raise UsageError(f"the files of {directory} are larger than the limit of {MAX_BYTES >> 20} MB")
    return entries_by_name


def list_untracked(directory: Path, *options: str) -> list[str]:
    """Return the paths under `directory` that git does not track, ignored or not."""
    output = run_git(directory, "ls-files", "-z", "--others", *options)
    return [os.fsdecode(name) for name in output.split(b"\0")[:-1]]


def read_contents(directory: Path, requested_entries: Mapping[str, Entry]) -> dict[str, bytes]:
    request = "".join(f"{entry.blob}\n" for entry in requested_entries.values()).encode()
    stream = io.BytesIO(run_git(directory, "cat-file", "--batch", input=request))
    contents_by_name = {}
    for name, entry in requested_entries.items():
        if stream.readline().endswith(b" missing\n"):
            raise UsageError(f"{directory} is missing the contents of {name}; fetch the complete commit")
        contents_by_name[name] = stream.read(entry.size)
        stream.read(1)
    return contents_by_name
