"""Reading of published scores, which are shown beside the optimizers and take no part in ranks or tests."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import pandas as pd

from terrarium._util.formatting import format_list
from terrarium.errors import UsageError
from terrarium.report.data.cells import CellTable
from terrarium.report.data.records import Records, sort_naturally

TASK_COLUMNS = ("task", "problem_id", "problem")
NAME_COLUMNS = ("reference", "name", "optimizer", "model")
FRONTIER_PREFIX = "frontier_cs/"


def attach_references(groups: list[Records], paths: Sequence[Path]) -> list[Records]:
    """Return `groups` with the scores in `paths`: CSV files, glob patterns or directories."""
    tasks = {task for records in groups for task in records.tasks.index}
    files = [file for path in paths for file in _list_files(path)]
    table = pd.concat([_read_file(file, tasks) for file in dict.fromkeys(files)], ignore_index=True)
    notes = list(_describe_repeats(table))
    return [
        replace(records, references=table, import_notes=[*records.import_notes, *notes]) for records in groups
    ]


def _describe_repeats(table: pd.DataFrame) -> Iterator[str]:
    names = table.loc[table.duplicated(["reference", "task"]), "reference"].unique()
    if len(names):
        yield (
            f"Several scores on one task are averaged in the references {format_list(names)}. "
            "A column name keeps different systems apart."
        )


def _list_files(path: Path) -> list[Path]:
    if path.is_dir():
        files = sorted(path.glob("*.csv"))
    elif path.exists():
        files = [path]
    else:
        files = sorted(path.parent.glob(path.name))
    if not files:
        raise UsageError(
            f"references={path} matches no CSV file: expected a file, a glob pattern or a directory"
        )
    return files


def _read_reference_names(table: CellTable) -> list[str] | str:
    """Return the reference of each row, or the file's stem if no column names one."""
    if column := table.find_column(*NAME_COLUMNS):
        return table.read_names(column)
    if "solution" in table.columns:
        # Frontier-CS's batch results name a solution PROBLEM/MODEL.EXT, and its repeats MODEL_N.EXT.
        return [re.sub(r"_\d+$", "", PurePosixPath(name).stem) for name in table.read_names("solution")]
    return table.path.stem


def _read_file(path: Path, tasks: set[str]) -> pd.DataFrame:
    """Return the rows of `path` that have a score on one of `tasks`, as `reference`, `task` and `score`."""
    table = CellTable(path, ["score"], {})
    task_column = table.find_column(*TASK_COLUMNS)
    if not task_column:
        raise UsageError(f"{path} has no column of task names: expected one of {', '.join(TASK_COLUMNS)}")
    names = table.read_names(task_column)
    rows = pd.DataFrame(
        {
            "reference": _read_reference_names(table),
            "task": [name if name in tasks else FRONTIER_PREFIX + name for name in names],
            "score": table.read_numbers("score"),
        }
    )
    rows = rows[rows["task"].isin(tasks)].dropna()
    if rows.empty:
        raise UsageError(
            f"references: {path} has no score on a task of this report. It names "
            f"{format_list(sort_naturally(names))}; expected some of {format_list(sort_naturally(tasks))}"
        )
    return rows
