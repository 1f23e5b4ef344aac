"""Comparison of the same optimizers across sweeps with different models or budgets."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from terrarium.report.analysis import leaderboard
from terrarium.report.analysis.analysis import Analysis
from terrarium.report.analysis.breakdowns import average_by_family
from terrarium.stats.inference import compute_interval_over_tasks

DIFFERENCE_COLUMNS = ["optimizer", "sweep", "baseline_sweep", "tasks", "difference", "ci_low", "ci_high"]


def list_shared_optimizers(studies: Mapping[str, Analysis]) -> list[str]:
    """Return the optimizers that every study with a comparison ranks, if there are at least two."""
    ranked = [set(study.grid.optimizers) for study in studies.values() if len(study.grid.optimizers) > 1]
    shared = set.intersection(*ranked) if ranked else set()
    return sorted(shared) if len(shared) > 1 else []


def combine_leaderboards(studies: Mapping[str, Analysis]) -> pd.DataFrame:
    """Return every study's leaderboard. `rank` is among the shared optimizers, and `own_rank` among all."""
    table = leaderboard.concatenate_leaderboards(
        {label: study.leaderboard for label, study in studies.items()}, "sweep"
    )
    table.insert(2, "own_rank", table["rank"])
    if shared := list_shared_optimizers(studies):
        ranks = table["rank"].where(table["optimizer"].isin(shared)).groupby(table["sweep"])
        table["rank"] = ranks.rank(method="min").where(ranks.transform("count") == len(shared))
    return table


def build_difference_table(studies: Mapping[str, Analysis]) -> pd.DataFrame:
    """Return each optimizer's paired difference between a study and the first one that shares its tasks.

    Tasks are paired only if both studies have the same version of them, with the same anchors.
    """
    means = {label: _compute_means(study) for label, study in studies.items()}
    labels, rows = list(studies), []
    for position, label in enumerate(labels):
        for optimizer in means[label].columns:
            for baseline in labels[:position]:
                if optimizer not in means[baseline]:
                    continue
                by_task = (means[label][optimizer] - means[baseline][optimizer]).dropna()
                by_task = by_task[
                    by_task.index.isin(_list_comparable_tasks(studies[label], studies[baseline]))
                ]
                if len(by_task):
                    values = average_by_family(studies[label].records, by_task.to_frame()).to_numpy()[:, 0]
                    low, high = map(float, compute_interval_over_tasks(values))
                    rows.append((optimizer, label, baseline, len(by_task), np.mean(values), low, high))
                    break
    return pd.DataFrame(rows, columns=DIFFERENCE_COLUMNS)


def _compute_means(study: Analysis) -> pd.DataFrame:
    runs = study.records.analyzed_runs
    scores = study.records.scale_final_scores(runs)
    return scores.groupby([runs["task"], runs["optimizer"]]).mean().unstack()


def _list_comparable_tasks(first: Analysis, second: Analysis) -> list[str]:
    tasks = pd.concat([study.records.tasks for study in (first, second)])
    variants = tasks.reindex(columns=["version", "low", "high"]).groupby(level=0).nunique()
    return list(variants.index[(variants <= 1).all(axis=1)])
