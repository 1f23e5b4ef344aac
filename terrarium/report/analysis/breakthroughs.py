"""The gain of an engine after a handoff of another engine's best candidate."""

import numpy as np
import pandas as pd

from terrarium.report.data.grid import compare_scores
from terrarium.report.data.records import RESOURCES, RUN_KEY, Records

FORK_KINDS = ["continuation", "restart", "stay"]
"""The handoff kinds that fork from a run's plateau. "restart" and "stay" are the controls."""

COLUMNS = [
    *("from_engine", "to_engine", "kind", *RUN_KEY, "plateau_score", "final_score", "gain", "scaled_gain"),
    "broke_through",
    *(f"{event}_{resource}" for event in ("plateau", "first_gain") for resource in RESOURCES),
]


def build_breakthrough_table(records: Records) -> pd.DataFrame:
    """Return one row per handoff. `from_engine` is "(seed)" if no engine had improved on the seed."""
    table = records.handoffs
    if table.empty:
        return pd.DataFrame(columns=COLUMNS)
    before, after = (table[name].fillna(-np.inf).to_numpy() for name in ("plateau_score", "final_score"))
    return table.assign(
        from_engine=table["from_engine"].fillna("(seed)"),
        gain=table["final_score"] - table["plateau_score"],
        scaled_gain=records.scale_scores(table, "final_score") - records.scale_scores(table, "plateau_score"),
        broke_through=compare_scores(after, before) > 0,
    )[COLUMNS]


def build_breakthrough_matrix(table: pd.DataFrame, resource: str) -> pd.DataFrame:
    """Summarize the handoffs between each pair of engines, with the mean gain on the 0-100 scale.

    `gain_over_stay` and `gain_over_restart` are paired: each fork is compared with the same run's controls.
    """
    is_fork = table["kind"].isin(FORK_KINDS)
    for control in ("stay", "restart"):
        gains = table[table["kind"] == control].groupby(RUN_KEY)["scaled_gain"].mean().rename("control")
        excess_gain = table["scaled_gain"] - table.join(gains, on=RUN_KEY)["control"]
        table = table.assign(**{f"over_{control}": excess_gain.where(is_fork & (table["kind"] != control))})
    summary = table.groupby(["kind", "from_engine", "to_engine"]).agg(
        handoffs=("broke_through", "size"),
        broke_through=("broke_through", "sum"),
        mean_gain=("scaled_gain", "mean"),
        gain_over_stay=("over_stay", "mean"),
        gain_over_restart=("over_restart", "mean"),
        median_spend_to_gain=(f"first_gain_{resource}", "median"),
    )
    return summary.reset_index()
