"""Reading of CSV files with `task,optimizer,seed,score` and optional columns that describe each task."""

import math
from pathlib import Path
from typing import Any

import pandas as pd

from terrarium.errors import UsageError
from terrarium.ledger.runs import CLIP, RunStatus
from terrarium.report.data.cells import CellTable
from terrarium.report.data.records import (
    BASELINES,
    BOUND_COLUMNS,
    RUN_KEY,
    Records,
    sort_naturally,
    sort_table,
)

LABEL_COLUMNS = ["family", "category"]
NUMBER_COLUMNS = ["low", "high", *BOUND_COLUMNS]


def read_cell_tables(paths: list[Path]) -> list[CellTable]:
    spellings: dict[tuple[str, str], str] = {}
    return [CellTable(path, (*RUN_KEY, "score"), spellings) for path in paths]


def parse_rows(tables: list[CellTable]) -> pd.DataFrame:
    """Return the rows of all `tables`, each with its `location` and the index of its file as `source`."""
    parts = []
    for source, table in enumerate(tables):
        # A sweep's runs.csv has the unscaled `score`, and also `scaled` for tasks with anchors.
        texts = list(zip(table.read_texts("scaled"), table.read_texts("score"), strict=True))
        columns: dict[str, Any] = {name: table.read_names(name) for name in ("task", "optimizer")}
        columns["seed"] = table.read_seeds()
        columns["score"] = table.read_numbers("score", [scaled or score for scaled, score in texts])
        columns |= {name: table.read_optional_names(name) for name in LABEL_COLUMNS}
        columns |= {name: table.read_numbers(name) for name in NUMBER_COLUMNS}
        part = pd.DataFrame(columns).assign(location=table.locations, source=source, unanchored=False)
        if "scaled" in table.columns:
            is_scaled = pd.Series([bool(scaled) for scaled, _ in texts])
            part["unanchored"] = part["score"].notna() & ~is_scaled
            part[["low", "high"]] = (0.0, 100.0)
        parts.append(part)
    return pd.concat(parts, ignore_index=True)


def build_score_records(paths: list[Path], rows: pd.DataFrame) -> Records:
    """Return the records of `rows`, each of which is a run. Scores without anchors are taken as scaled."""
    repeats = rows[rows.duplicated(RUN_KEY)]
    if len(repeats):
        repeat = repeats.iloc[0]
        first = rows.merge(repeats[RUN_KEY].head(1)).iloc[0]
        raise UsageError(
            f"{repeat['location']}: task {repeat['task']!r}, optimizer {repeat['optimizer']!r}, "
            f"seed {repeat['seed']} is already at {first['location']}; expected a distinct seed for each "
            "repeat, or a column usd, tokens or evals if the rows are points of a curve"
        )
    statuses = rows["score"].isna().map({True: RunStatus.UNFINISHED.value, False: RunStatus.DONE.value})
    runs = rows[[*RUN_KEY, "score", "source"]].copy()
    runs.insert(3, "status", statuses)
    tasks = build_task_table(rows).fillna({"low": 0.0, "high": 100.0})
    tasks.loc[rows.loc[rows["unanchored"], "task"].unique(), ["low", "high"]] = math.nan
    has_anchors = bool(rows["low"].notna().any())
    return Records(paths, sort_table(runs, RUN_KEY), tasks, build_optimizer_table(rows), clips=has_anchors)


def build_task_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the task-level columns of `rows`, indexed by task. Absent anchors are NaN."""
    first_rows = rows.drop_duplicates("task").set_index("task")
    for column in (*LABEL_COLUMNS, *NUMBER_COLUMNS):
        values, expected = rows[column], rows["task"].map(first_rows[column])
        conflicts = rows[(values != expected) & (values.notna() | expected.notna())]
        if len(conflicts):
            row = conflicts.iloc[0]
            value, first_value = (_format_value(cell) for cell in (row[column], expected[conflicts.index[0]]))
            raise UsageError(
                f"{row['location']}: task {row['task']!r} has {column}={value}; "
                f"expected {first_value}, as in its earlier rows"
            )
    for lower, upper in (("low", "high"), BOUND_COLUMNS):
        has_either = first_rows[[lower, upper]].notna().any(axis=1)
        invalid = first_rows[has_either & ~(first_rows[lower] < first_rows[upper])]
        if len(invalid):
            row = invalid.iloc[0]
            raise UsageError(
                f"{row['location']}: {lower}={_format_value(row[lower])} and {upper}="
                f"{_format_value(row[upper])} are invalid: expected both, with {lower} < {upper}. "
                "If a lower score is better, negate the scores and the anchors"
            )
    tasks = first_rows.loc[sort_naturally(first_rows.index), [*NUMBER_COLUMNS, *LABEL_COLUMNS]]
    # Raw scores can pass their anchors, whereas scores without anchors are said to be on the 0-100 scale.
    for column, clip_bound, scale_bound in zip(BOUND_COLUMNS, CLIP, (0, 100), strict=True):
        tasks[column] = tasks[column].fillna(tasks["low"].notna().map({True: clip_bound, False: scale_bound}))
    return tasks.rename_axis(None)


def _format_value(value: Any) -> str:
    if pd.isna(value):
        return "None"
    return repr(value) if isinstance(value, str) else f"{value:g}"


def build_optimizer_table(rows: pd.DataFrame) -> pd.DataFrame:
    names = sort_naturally(rows["optimizer"])
    return pd.DataFrame([_classify_optimizer(name, names) for name in names], names, ["kind", "engine"])


def _classify_optimizer(name: str, names: list[str]) -> tuple[str, str]:
    if name.lower().startswith("omni-"):
        engine = name[len("omni-") :]
        return "omni", next((other for other in names if other.lower() == engine.lower()), engine)
    return "baseline" if name in BASELINES else "engine", name
