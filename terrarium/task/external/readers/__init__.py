"""Detect and read each tool's task format. Readers parse settings as data, and never run a task's code."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from terrarium.errors import UsageError
from terrarium.task.external.benchmark import Benchmark
from terrarium.task.external.readers import frontier, openevolve, shinka, skydiscover

Reader = Callable[[Path, Path | None], Benchmark]
"""Takes the task directory, and the path of its config file if the user selected one."""

TOOLS = "OpenEvolve, SkyDiscover, ShinkaEvolve or Frontier-CS"
_FORMATS = [
    (frontier.matches_directory, frontier.read_benchmark),
    (openevolve.matches_directory, openevolve.read_benchmark),
    (skydiscover.matches_directory, skydiscover.read_benchmark),
    (shinka.matches_directory, shinka.read_benchmark),
]


def find_reader(directory: Path) -> Reader | None:
    return next((read for matches, read in _FORMATS if matches(directory)), None)


def read_task_name(directory: Path) -> str:
    """Return the task's name, or the name of `directory` if its settings cannot be read."""
    with suppress(UsageError):
        if read := find_reader(directory):
            return read(directory, None).name
    return directory.name
