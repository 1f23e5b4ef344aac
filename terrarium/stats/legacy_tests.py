"""The tests of the stopping rule of Terrarium 0.2.0, which are invalid for skewed scores.

A study that was started under them is replayed with them, since they determined which runs it has.
"""

from statistics import NormalDist

import numpy as np

from terrarium.stats.bounded import compute_student_z
from terrarium.stats.sign_flip import MAX_EXACT_TASKS, TIE_TOLERANCE, Array, compute_p_over_tasks

LEAD_SHAPE, MARGIN_SHAPE = 0.15, 0.05
_BET_FRACTIONS = np.linspace(0.03, 0.999, 32)


def is_lead_significant(differences: Array, critical_z: float) -> np.ndarray:
    """Apply Student's test to each row, and also the exact sign-flip test if it has few untied tasks."""
    leads = compute_student_z(differences) >= critical_z
    needs_exact_test = leads & ((np.abs(differences) > TIE_TOLERANCE).sum(axis=-1) <= MAX_EXACT_TASKS)
    one_sided_p = compute_p_over_tasks(differences[needs_exact_test]) / 2
    leads[needs_exact_test] = one_sided_p <= NormalDist().cdf(-critical_z)
    return leads


def compute_margin_z(differences: Array, margin: float) -> Array:
    """Return each row's empirical likelihood ratio for a mean above `-margin`, as a normal deviate."""
    shifted = differences + margin
    max_loss = np.maximum(100, -differences.min(axis=-1)) - margin
    ratios = np.log1p((shifted / max_loss[..., None])[..., None] * _BET_FRACTIONS).sum(axis=-2).max(axis=-1)
    return np.where(ratios > 0, np.sqrt(2 * np.maximum(ratios, 0)), np.minimum(compute_student_z(shifted), 0))
