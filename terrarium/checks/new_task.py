"""Create a new task's directory from a template."""

import re
from pathlib import Path

from terrarium.errors import UsageError
from terrarium.task.catalog import list_suites, list_tasks

KINDS = ("python", "prompt", "repository")
_STARTERS = Path(__file__).parent / "starters"


def create_task(name: str, kind: str = "python") -> Path:
    """Copy the template of `kind` to `tasks/NAME` in the current directory, and return that path."""
    if not re.fullmatch(r"[^\W_][\w-]{0,63}", name):
        raise UsageError(f"task name {name!r} must be up to 64 letters, digits, _ or -")
    if kind not in KINDS:
        raise UsageError(f"unknown kind of task {kind!r}: choose {', '.join(KINDS)}")
    task_directory = Path("tasks", name)
    if task_directory.exists():
        raise UsageError(f"{task_directory} already exists")
    if name in list_tasks() or name in list_suites():
        raise UsageError(f"there is already a task or a suite named {name!r}")
    try:
        task_directory.mkdir(parents=True)
        for starter in (_STARTERS / kind).glob("*.in"):
            (task_directory / starter.stem).write_bytes(starter.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot write {task_directory}: {error.strerror}") from None
    return task_directory
