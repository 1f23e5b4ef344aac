"""Simulated scores whose true means are known, to check intervals and verdicts against."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from terrarium.report import Study
from terrarium.report.data.records import RUN_KEY, Records
from terrarium.stats import bounded, inference, sign_flip

NOISE = 8.0

# Each distribution maps a latent task-optimizer level and a run's noise to a score.
DISTRIBUTIONS = {
    "bell-shaped": lambda level, noise: 50 + 15 * level + NOISE * noise,
    "skewed": lambda level, noise: 100 * expit(-1.5 + 1.2 * level + 0.5 * noise),
    "near 0 or 100": lambda level, noise: 100 * expit(3 * level + 1.5 * noise),
    "pass or fail": lambda level, noise: 100.0 * (level + noise > 0),
    "mostly 0": lambda level, noise: np.clip(-20 + 40 * level + 10 * noise, 0, 100),
}


def sample_scores(distribution, rng, *, optimizers, tasks=10, seeds=3, affinity=0.4, sweeps=()):
    """Return scores as `sweeps` x optimizers x tasks x seeds, and the levels behind them.

    The optimizers are equal on average. With `affinity`, each has tasks that suit it. Half the variance of
    a run's luck is shared with the other optimizers, as when they share stages.
    """

    def sample_correlated(independent_weight, *shape):
        shared, independent = (rng.normal(size=(*sweeps, count, *shape)) for count in (1, optimizers))
        return np.sqrt(1 - independent_weight**2) * shared + independent_weight * independent

    level = sample_correlated(affinity, tasks, 1)
    return DISTRIBUTIONS[distribution](level, sample_correlated(np.sqrt(0.5), tasks, seeds)), level


def compute_expected_scores(distribution, level):
    """Return the expected score at each level, averaged over the run noise."""
    return DISTRIBUTIONS[distribution](level, _get_normal_quantiles(200)).mean(axis=-1)


def compute_true_mean(distribution):
    return compute_expected_scores(distribution, _get_normal_quantiles(2000)[:, None]).mean()


def _get_normal_quantiles(count):
    return ndtri((np.arange(count) + 0.5) / count)


def sample_with_leader(rng, sweeps):
    """Return scores in which the first of nine leads on 30 tasks by two standard deviations of a run."""
    scores = rng.uniform(30, 55, size=(sweeps, 1, 30, 1)) + rng.normal(0, NOISE, size=(sweeps, 9, 30, 3))
    scores[:, 0] += 2 * NOISE
    return scores


def find_winners(scores, bounds=(0, 100)):
    """Return each sweep's winner index, or -1. This vectorizes `build_verdict`; a test checks they agree."""
    means = scores.mean(axis=-1)
    leaders = means.mean(axis=-1).argmax(axis=-1)
    leads = means[np.arange(len(means)), leaders, None] - means
    run_scores = scores.reshape(len(scores), -1)
    widths = np.maximum(run_scores.max(axis=1), bounds[1]) - np.minimum(run_scores.min(axis=1), bounds[0])
    is_significant = bounded.compute_bounded_p(leads, widths[:, None]) <= sign_flip.ALPHA
    is_significant[is_significant] = sign_flip.compute_p_over_tasks(leads[is_significant]) <= sign_flip.ALPHA
    return np.where(is_significant.sum(axis=-1) == means.shape[1] - 1, leaders, -1)


def measure_error_rates(distribution, rng, sweeps):
    """Return the coverage over tasks and seeds, and the false-winner rates for 2 and 9 equal optimizers."""
    scores, level = sample_scores(distribution, rng, optimizers=9, sweeps=(sweeps,))
    intervals = (
        inference.compute_interval_on_scale(scores[:, 0].mean(axis=-1)),
        inference.compute_interval_over_seeds(scores[:, 0]),
    )
    true_values = (
        compute_true_mean(distribution),
        compute_expected_scores(distribution, level[:, 0]).mean(axis=-1),
    )
    covered = [
        np.mean((low <= true_value) & (true_value <= high))
        for (low, high), true_value in zip(intervals, true_values, strict=True)
    ]
    return [*covered, *(np.mean(find_winners(scores[:, :count]) >= 0) for count in (2, 9))]


def build_study(scores):
    """Return the study of optimizers x tasks x seeds, with optimizers named o0, o1, ..."""
    names, tasks = (
        [f"{prefix}{index}" for index in range(size)]
        for prefix, size in zip("ot", scores.shape, strict=False)
    )
    index = pd.MultiIndex.from_product([tasks, names, range(scores.shape[2])], names=RUN_KEY)
    runs = pd.DataFrame({"status": "done", "score": scores.swapaxes(0, 1).ravel()}, index).reset_index()
    anchors = pd.DataFrame({"low": 0.0, "high": 100.0, "scaled_min": 0.0, "scaled_max": 100.0}, tasks)
    return Study(Records([Path()], runs, anchors, pd.DataFrame({"kind": "engine", "engine": names}, names)))
