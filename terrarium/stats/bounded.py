"""Gaffke's test that a mean is positive, which assumes only a lower bound on the observations.

It gives the observations, and one more at the bound, random weights from a flat Dirichlet distribution. The
p-value is the probability that the weighted mean is not positive. The added observation stands for a rare
loss that the sample may have missed, which is what makes the t-test and the sign-flip test invalid.
This module imports only numpy, so it loads quickly.
"""

import math

import numpy as np

from terrarium.stats.sign_flip import TIE_TOLERANCE, Array

MIN_SEEDS_FOR_CENTERING = 3
"""With fewer seeds, the variance within a task is estimated too poorly to replace the total variance."""
MAX_NEWTON_STEPS = 60


def compute_bounded_z(
    values: Array, max_loss: Array | float, counts: Array | float = 1.0, bound_weight: float = 1.0
) -> Array:
    """Return the one-sided p-value of each row of `values` as a normal deviate, or 0 without evidence.

    The probability is Barndorff-Nielsen's saddlepoint approximation.

    Args:
        values: The observations, on the last axis.
        max_loss: No value can be below `-max_loss`. A row that contradicts this uses its minimum instead.
        counts: The multiplicity of each value.
        bound_weight: The multiplicity of the added observation. Below 1, the test is not exact.
    """
    losses = np.maximum(np.maximum(max_loss, -values.min(axis=-1)), TIE_TOLERANCE)
    ratios = values / losses[..., None]
    has_evidence = (counts * ratios).sum(axis=-1) > bound_weight + 1e-4
    if np.ndim(counts):
        counts = np.broadcast_to(counts, values.shape)[has_evidence]
    ratios = ratios[has_evidence]
    saddlepoint = _find_saddlepoint(ratios, counts, bound_weight)
    factors = 1 + saddlepoint[:, None] * ratios
    log_ratio = (counts * np.log(factors)).sum(axis=-1) + bound_weight * np.log1p(-saddlepoint)
    curvature = (counts * (ratios / factors) ** 2).sum(axis=-1) + bound_weight / (1 - saddlepoint) ** 2
    root = np.sqrt(2 * np.maximum(log_ratio, 1e-300))
    corrected = root + np.log(saddlepoint * np.sqrt(curvature) / root) / root
    z = np.zeros(has_evidence.shape)
    z[has_evidence] = np.where(root > 1e-3, np.maximum(corrected, 0), 0)
    return z


def _find_saddlepoint(ratios: Array, counts: Array | float, bound_weight: float) -> Array:
    """Return each row's `t` in (0, 1) that maximizes `sum(log(1 + t * ratios)) + bound_weight * log(1 - t)`.

    The derivative times `1 - t` is convex, so Newton's method converges monotonically from 0.
    """
    saddlepoint = np.zeros(len(ratios))
    for _ in range(MAX_NEWTON_STEPS):
        factors = 1 + saddlepoint[:, None] * ratios
        terms = counts * ratios / factors
        residual = (1 - saddlepoint) * terms.sum(axis=-1) - bound_weight
        step = residual / (terms * (1 + ratios) / factors).sum(axis=-1)
        saddlepoint += step
        if not (step > 1e-5 * np.minimum(saddlepoint, 1 - saddlepoint)).any():
            break
    return saddlepoint


def remove_task_effects(values: Array, max_loss: Array | float) -> tuple[Array, Array]:
    """Return the arguments of `compute_bounded_z` for the mean over a fixed set of tasks.

    Differences between fixed tasks are not noise, so each task is shifted to the overall mean, along with
    its bound. `values` is `... x tasks x seeds`, with NaN for a missing seed. `max_loss` may be per task.
    """
    present = np.isfinite(values)
    seed_counts = present.sum(axis=-1, keepdims=True)
    weights = seed_counts.mean(axis=-2, keepdims=True) / seed_counts
    task_means = np.nansum(values, axis=-1, keepdims=True) / seed_counts
    mean = task_means.mean(axis=-2, keepdims=True)
    bounds = -np.asarray(max_loss, float)[..., None]
    if (seed_counts < MIN_SEEDS_FOR_CENTERING).any():
        shifted, shifted_bounds = weights * values, weights * bounds
    else:
        bessel_correction = np.sqrt(seed_counts / (seed_counts - 1))
        shifted = mean + weights * bessel_correction * (values - task_means)
        shifted_bounds = mean + weights * (bounds - task_means)
    # A value of 0 does not change the sign of a weighted mean, so it can stand for a missing one.
    rows = np.where(present, shifted, 0).reshape(*values.shape[:-2], math.prod(values.shape[-2:]))
    return rows, -shifted_bounds.min(axis=(-2, -1))


def compute_bounded_p(values: Array, max_loss: Array | float) -> Array:
    """Return twice the one-sided p-value that each row's mean is positive."""
    z = compute_bounded_z(values, max_loss)
    return np.asarray(np.vectorize(math.erfc, otypes=[float])(z / math.sqrt(2)))


def compute_student_z(values: Array) -> Array:
    """Return Student's t for each row, converted to the normal deviate with the same tail."""
    values = np.where(np.abs(values) > TIE_TOLERANCE, values, 0)
    count, total = values.shape[-1], values.sum(axis=-1)
    explained = total**2 / np.maximum(count * (values**2).sum(axis=-1), TIE_TOLERANCE**2)
    z_squared = -max(count - 1.5, 0) * np.log(np.maximum(1 - explained, 1e-12))
    return np.asarray(np.sign(total) * np.sqrt(z_squared))
