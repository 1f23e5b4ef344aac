"""Intervals and tests on arrays whose last axes are tasks, or tasks and seeds. NaN marks an excluded seed.

docs/statistics.md gives the rationale for these methods, and their error rates on simulated sweeps.
"""

import math

import numpy as np
from scipy.special import stdtr, stdtrit

from terrarium.stats.power import compute_required_tasks
from terrarium.stats.sign_flip import ALPHA
from terrarium.stats.sign_flip import Array as Array


def compute_interval_over_tasks(means: Array) -> tuple[Array, Array]:
    """Return a 95% interval for the mean over the task population, from independent per-task `means`.

    Each mean includes its seed noise, so their variance covers both tasks and seeds. This is Student's
    interval, extended toward the long tail by the first-order skewness correction.
    """
    count, mean = means.shape[-1], means.mean(axis=-1)
    if count < 2:
        return mean * np.nan, mean * np.nan
    deviation, quantile = means.std(axis=-1, ddof=1), stdtrit(count - 1, 1 - ALPHA / 2)
    shift = np.zeros_like(mean)
    if count > 2:
        standardized = (means - mean[..., None]) / np.where(deviation > 0, deviation, 1)[..., None]
        skewness = (standardized**3).sum(axis=-1) * count / ((count - 1) * (count - 2))
        shift = skewness * (1 + 2 * quantile**2) / (6 * math.sqrt(count))
    error = deviation / math.sqrt(count)
    low = mean - (quantile - np.minimum(shift, 0)) * error
    high = mean + (quantile + np.maximum(shift, 0)) * error
    return low, high


def compute_interval_on_scale(means: Array) -> tuple[Array, Array]:
    """Return `compute_interval_over_tasks` for scores on the 0-100 scale.

    If at least half of `means` are 0 or 100, the sample variance understates the effect of a rare task at
    the opposite end. The interval then includes the mean that one additional such task would give.
    """
    low, high = compute_interval_over_tasks(means)
    count, total = means.shape[-1], means.sum(axis=-1)
    at_zero, at_full = (np.isclose(means, end).mean(axis=-1) >= 0.5 for end in (0, 100))
    return (
        np.where(at_full, np.minimum(low, total / (count + 1)), low),
        np.where(at_zero, np.maximum(high, (total + 100) / (count + 1)), high),
    )


def compute_error_over_seeds(scores: Array) -> tuple[Array, Array]:
    """Return the standard error of the mean on this fixed task set, and Welch's degrees of freedom.

    Runs are assumed to be independent. Both results are NaN unless every task has at least two seeds.
    """
    seeds = np.isfinite(scores).sum(axis=-1)
    if seeds.min(initial=2) < 2:
        return np.full(scores.shape[:-2], np.nan), np.full(scores.shape[:-2], np.nan)
    parts = np.nanvar(scores, axis=-1, ddof=1) / seeds
    total, squares = parts.sum(axis=-1), (parts**2 / (seeds - 1)).sum(axis=-1)
    degrees_of_freedom = np.divide(total**2, squares, out=np.ones_like(total), where=squares > 0)
    return np.sqrt(total) / scores.shape[-2], degrees_of_freedom


def compute_interval_over_seeds(scores: Array) -> tuple[Array, Array]:
    """Return a 95% interval for the mean on this fixed task set."""
    mean = np.nanmean(scores, axis=-1).mean(axis=-1)
    error, degrees_of_freedom = compute_error_over_seeds(scores)
    margin = stdtrit(degrees_of_freedom, 1 - ALPHA / 2) * error
    return mean - margin, mean + margin


def compute_p_over_seeds(differences: Array) -> Array:
    """Return the two-sided p-value for a zero mean on this fixed task set, from same-seed `differences`.

    A few seeds can have zero variance by chance, so the p-value is at least that of winning every run.
    """
    mean = np.abs(np.nanmean(differences, axis=-1).mean(axis=-1))
    error, degrees_of_freedom = compute_error_over_seeds(differences)
    t_statistic = np.divide(mean, error, out=np.where(mean > 0, np.inf, 0), where=error > 0)
    min_p = 2.0 ** (1 - (np.abs(differences) > 0).sum(axis=(-2, -1)))
    student_p = 2 * stdtr(degrees_of_freedom, -t_statistic)
    return np.asarray(np.minimum(np.maximum(student_p, min_p), 1))


def apply_holm_correction(p: Array) -> Array:
    """Return the Holm-adjusted values of the test family `p`. A NaN still counts toward the family's size."""
    order = np.argsort(p, kind="stable")
    corrected = np.empty_like(p)
    corrected[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1)
    return corrected


def compute_interquartile_mean(values: Array) -> float:
    ordered = np.sort(values[np.isfinite(values)])
    trim_count = len(ordered) // 4
    return float(ordered[trim_count : len(ordered) - trim_count].mean())


def compute_required_seeds(deviation: float, tasks: int, width: float = 100) -> float:
    """Return the seed count that detects `REFERENCE_LEAD` with probability `POWER` on `tasks` tasks.

    `deviation` is the standard deviation of the mean difference over tasks with one seed.
    """
    if math.isnan(deviation):
        return math.nan
    run_count = compute_required_tasks(deviation * math.sqrt(tasks), width=width)
    return float(max(math.ceil(run_count / tasks), 2))


def compute_expected_maximum(values: Array, count: int) -> Array:
    """Return the mean, over all subsets of `count` rows of `values`, of the subset's maximum."""
    weights = [math.comb(rank, count - 1) / math.comb(len(values), count) for rank in range(len(values))]
    return np.asarray(np.array(weights) @ np.sort(values, axis=0))
