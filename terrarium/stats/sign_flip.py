"""The paired sign-flip permutation test over tasks. This module imports only numpy, so it loads quickly."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

ALPHA = 0.05
MAX_EXACT_TASKS = 16
RANDOM_FLIP_COUNT = 19_999
MAX_SUMS_PER_BATCH = 1_000_000
MIN_TASKS = 6  # With five tasks, the smallest two-sided p-value is 0.0625 > ALPHA.
TIE_TOLERANCE = 1e-10
"""Differences up to this many points are floating-point error, and count as ties."""


def enumerate_signs(count: int) -> Array:
    """Return every assignment of +1 or -1 to `count` values, with shape `(2**count, count)`.

    Element `[i, j]` is -1 if bit `j` of `i` is set, so row 0 is the identity: all +1.
    """
    bits = (np.arange(2**count)[:, None] >> np.arange(count)) & 1
    return np.where(bits, -1.0, 1.0)


def compute_p_over_tasks(differences: Array) -> Array:
    """Return the two-sided p-value for each row of per-task `differences`.

    The null hypothesis is that each difference is symmetric about zero. The test is exact for up to
    `MAX_EXACT_TASKS` untied tasks, and uses `RANDOM_FLIP_COUNT` seeded samples above that.
    """
    tied = ~(np.abs(differences) > TIE_TOLERANCE)
    # With its ties sorted to the end, a row needs only one sign per untied task.
    untied_first = tied.argsort(axis=-1, kind="stable")
    packed = np.take_along_axis(np.where(tied, 0, differences), untied_first, axis=-1)
    untied_counts = np.minimum((~tied).sum(axis=-1), MAX_EXACT_TASKS + 1)
    p_values = np.ones(len(differences))
    for count in set(untied_counts.tolist()) - {0}:
        signs = _get_exact_signs(count) if count <= MAX_EXACT_TASKS else _sample_signs(differences.shape[-1])
        rows = np.flatnonzero(untied_counts == count)
        batch_count = 1 + len(rows) * len(signs) // MAX_SUMS_PER_BATCH
        for batch in np.array_split(rows, batch_count):
            values = packed[batch, : signs.shape[1]]
            observed = np.abs(values.sum(axis=-1)) - 1e-12 * np.abs(values).sum(axis=-1)
            p_values[batch] = (np.abs(values @ signs.T) >= observed[:, None]).mean(axis=-1)
    return p_values


def compute_min_p(differences: Array) -> Array:
    """Return the smallest attainable p-value for each row: that of winning every untied task."""
    untied_counts = (np.abs(differences) > TIE_TOLERANCE).sum(axis=-1)
    exact_p = np.minimum(2.0 ** (1 - untied_counts), 1)
    return np.where(untied_counts <= MAX_EXACT_TASKS, exact_p, 1 / (RANDOM_FLIP_COUNT + 1))


@lru_cache(maxsize=MAX_EXACT_TASKS)
def _get_exact_signs(count: int) -> Array:
    """Return the assignments whose last sign is +1. Negating all signs does not change an absolute sum."""
    return enumerate_signs(count)[: 2 ** (count - 1)].copy()


@lru_cache(maxsize=1)
def _sample_signs(count: int) -> Array:
    """Return the identity assignment, followed by `RANDOM_FLIP_COUNT` seeded random ones."""
    bits = np.random.default_rng(0).integers(2, size=(RANDOM_FLIP_COUNT + 1, count))
    bits[0] = 0
    return np.where(bits, -1.0, 1.0)
