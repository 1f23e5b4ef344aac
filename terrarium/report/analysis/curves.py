"""Curves of the running best score against spend. They use selection scores, which the engines observed."""

import numpy as np
import pandas as pd

from terrarium.report.data.records import RESOURCES, RUN_KEY, Records
from terrarium.stats.inference import Array

PLATEAU_GAIN_FRACTION = 0.95
MAX_PLATEAU_FRACTION = 0.75
MAX_BANDS = 4
"""The maximum optimizer count for which error bands are drawn by default. More would hide the lines."""
TARGETS = np.linspace(0.1, 1, 10)


def build_curve_table(records: Records) -> pd.DataFrame:
    columns = [*RUN_KEY, "kind", "to_engine", *RESOURCES, "score", "scaled"]
    if not records.has_curves:
        return pd.DataFrame(columns=columns)
    return records.points.assign(scaled=records.scale_scores(records.points, "score"))[columns]


def select_run_points(curves: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """Return the points of `runs`, excluding forks. The column `row` is each run's index in `runs`."""
    return curves[curves["kind"] == "run"].merge(runs[RUN_KEY].assign(row=np.arange(len(runs))), on=RUN_KEY)


def sample_curves(points: pd.DataFrame, row_count: int, resource: str, spends: Array, column: str) -> Array:
    """Return the running best `column` as `row_count` x `spends`, with NaN before a valid candidate."""
    step = np.searchsorted(spends * (1 + 1e-9), points[resource].to_numpy(float))
    samples = pd.DataFrame({"row": points["row"], "step": step, "value": points[column]})
    samples = samples[step < len(spends)].drop_duplicates(["row", "step"], keep="last")
    values = np.full((row_count, len(spends)), np.nan)
    values[samples["row"], samples["step"]] = samples["value"]
    return pd.DataFrame(values).ffill(axis=1).to_numpy()


def compute_curve_areas(points: pd.DataFrame, row_count: int, resource: str, horizon: float) -> Array:
    """Return each row's running best scaled score, averaged over `horizon`; 0 before a valid candidate."""
    start = (points[resource] / horizon).clip(upper=1)
    end = start.groupby(points["row"]).shift(-1, fill_value=1)
    segment_areas = (end - start) * points["scaled"].fillna(0)
    return np.bincount(points["row"], segment_areas, minlength=row_count).astype(float)


def compute_majority_spend(final_spends: Array) -> float:
    """Return the largest spend that more than half of `final_spends` reach."""
    return float(np.sort(final_spends)[(len(final_spends) - 1) // 2])


def find_plateau_step(spends: Array, curve: Array, final_spends: Array, proposals: Array) -> int | None:
    """Return the index at which `curve` reaches 95% of its gain, or None unless most runs continued past it.

    `final_spends` and `proposals` hold each run's final spend and proposal count. A mean also becomes flat
    when its runs end, which is not a plateau. A run with a single proposal does not count as continuing.
    """
    valid = curve[np.isfinite(curve)]
    if not len(valid) or valid[-1] <= valid[0]:
        return None
    step = int(np.argmax(curve >= valid[0] + PLATEAU_GAIN_FRACTION * (valid[-1] - valid[0])))
    search_spend = compute_majority_spend(np.where(proposals > 1, final_spends, 0))
    return step if spends[step] < MAX_PLATEAU_FRACTION * search_spend else None


def compute_targets_reached(points: pd.DataFrame) -> "pd.Series[float]":
    """Return the fraction of its task's targets that each point reaches, or NaN if no run improved the task.

    The ten targets are evenly spaced from the minimum starting score to the maximum final score.
    """
    run_scores = points.groupby("row")["score"]
    low = run_scores.transform("first").groupby(points["task"]).transform("min")
    high = run_scores.transform("last").groupby(points["task"]).transform("max")
    progress = (points["score"] - low) / (high - low).where(high > low)
    reached = np.searchsorted(TARGETS, progress + 1e-9, side="right") / len(TARGETS)
    return pd.Series(reached, index=points.index).where(progress.notna())
