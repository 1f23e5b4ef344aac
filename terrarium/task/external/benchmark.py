"""The format-independent description of an external task, and of its evaluator's output."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from terrarium.errors import UsageError
from terrarium.task.spec import Checkout

PROGRAM_PATH = "/sandbox/program/candidate_program"
"""The candidate's path in the sandbox, without its suffix, unless the format requires another path."""
TASK_DIRECTORY = "/sandbox/task"


class UnsupportedTask(UsageError):
    """A task cannot run on this machine. A suite excludes the task, and reports this reason."""


class NeedsSharedProcess(UnsupportedTask):
    """An evaluator works only if the candidate runs in the evaluator's process."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        super().__init__(
            f"it cannot be protected from the candidate, because {reason}; to run it unprotected,"
            " set suite.allow_unprotected=true, or protected: false in a task.yaml"
        )


@dataclass(frozen=True)
class EvaluatorOutput:
    """The raw output of one run of an evaluator."""

    status: int
    stdout: str
    stderr: str
    returned: Any
    """The metrics and artifacts of `evaluate`, if the evaluator is a function."""
    files: list[str]
    """The text of each of `Benchmark.result_files`; empty if it was not written."""


@dataclass(frozen=True)
class EvaluatorVerdict:
    """An evaluator's parsed output, with the same structure for every format."""

    metrics: dict[str, Any]
    feedback: dict[str, Any] = field(default_factory=dict)
    failure: str | None = None


@dataclass(frozen=True)
class Benchmark:
    name: str
    objective: str | None
    """Empty if the task sets none. None if it sets one that cannot be read without running code."""
    seed: Path | None
    evaluator: Path
    """The evaluator's main Python file."""
    trees: dict[str, Path]
    """The evaluator's directories, keyed by sandbox path. The first is the working directory."""
    parse_output: Callable[[EvaluatorOutput], EvaluatorVerdict]
    timeout: float
    command: tuple[str, ...] = ()
    """If empty, the evaluator's function `evaluate` is called with the candidate's path."""
    program: str = PROGRAM_PATH
    result_files: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()
    import_paths: tuple[str, ...] = ()
    archives: dict[str, Path] = field(default_factory=dict)
    """Tar files, keyed by the sandbox directory in which their contents appear."""
    visible: tuple[str, ...] = ()
    """Paths under the first tree that the candidate is meant to read."""
    has_modes: bool = False
    """Whether the command takes `train` or `test` as its last argument, and uses it."""
    suffix: str = ".py"
    """The suffix of the candidate's file, if the task has no seed."""
    references: tuple[Path, ...] = ()
    """The task's reference solutions, if it has any."""
    checkout: Checkout | None = None
    range: tuple[float, float] | None = None
    family: str | None = None
    unsupported_reason: str | None = None
    """Why the task's settings prevent it from running here, if they do."""

    @property
    def workdir(self) -> str:
        return next(iter(self.trees))
