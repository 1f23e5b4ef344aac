"""Problems in the Frontier-CS format, with the official judge's limits and scoring."""

from pathlib import Path
from typing import TYPE_CHECKING

from terrarium.errors import UsageError

if TYPE_CHECKING:
    from terrarium.task.spec import TaskSpec

OMNI10 = ("0", "3", "4", "48", "85", "110", "145", "162", "165", "255")
"""The ids of the problems in the omni study."""


def is_problem(directory: Path) -> bool:
    """Return whether `directory` resembles a problem. Loading it reports any missing file."""
    return sum((directory / name).exists() for name in ("config.yaml", "statement.txt", "testdata")) >= 2


def find_problems(root: Path) -> dict[str, Path]:
    """Return the problems of a checkout by id. The catalog names them `frontier_cs/ID`."""
    root = Path(root).expanduser()
    if not root.is_dir():
        raise UsageError(f"frontier_cs.root: {root} is not a directory")
    for parent in (root / "algorithmic" / "problems", root / "problems", root):
        if directories := list(filter(is_problem, parent.glob("*/"))):
            return {
                path.name: path for path in sorted(directories, key=lambda path: (len(path.name), path.name))
            }
    raise UsageError(f"frontier_cs.root: {root} has no problems in algorithmic/problems")


def is_complete(directory: Path) -> bool:
    """Return whether the statement, checker and all case files exist. Some published problems omit cases."""
    from terrarium.task.frontier.config import read_problem

    try:
        return (directory / "statement.txt").is_file() and not read_problem(directory).missing_files
    except UsageError:
        return False


def load_problem(
    directory: Path, name: str | None = None, any_compiler: bool = False, hashes_cases: bool = True
) -> "TaskSpec":
    """Unless `hashes_cases`, the version covers the paths of the cases, and must not be recorded."""
    from terrarium.task.frontier.task import load_problem_task

    directory = Path(directory).resolve()
    # Only a checkout's problems have official scores, which another compiler would change.
    in_checkout = (name or "").startswith("frontier_cs/") or directory.match("algorithmic/problems/*")
    return load_problem_task(
        directory,
        name or directory.name,
        official_compiler=in_checkout and not any_compiler,
        hashes_cases=hashes_cases,
    )
