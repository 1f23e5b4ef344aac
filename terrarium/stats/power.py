"""Power analysis and expected sample sizes of a design, by seeded simulation.

A design detects a lead if it selects, with probability `POWER`, an optimizer that has this lead over rivals
that are all equal. Leads and standard deviations are in points of the 0-100 scale.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np

from terrarium.stats.bounded import compute_bounded_z
from terrarium.stats.design import Scores, group_by_family
from terrarium.stats.sign_flip import ALPHA, MIN_TASKS, TIE_TOLERANCE, Array
from terrarium.stats.stopping import StoppingRule

POWER = 0.8
REFERENCE_LEAD = 10
"""The effect size for which required sample sizes are reported. The observed lead would be too noisy."""
DEFAULT_DEVIATION = 37
SEED_VARIANCE_FRACTION = 0.65
"""The fraction of a difference's variance that is due to seeds. Both defaults come from Frontier-CS."""

MAX_TASKS = 1_000_000
MAX_RIVALS = 64
SAMPLE_COUNT = 4000
SIMULATED_SWEEP_COUNT = 100
SINGLE_RUN_LOSS_FRACTION = 0.6
"""A typical distance from a mean score to the farther bound, as a fraction of the scale's width."""
CRITICAL_Z = NormalDist().inv_cdf(1 - ALPHA / 2)
# The three-point Gauss-Hermite rule, which stands for a sample from the standard normal distribution.
_NORMAL_NODES, _NORMAL_WEIGHTS = np.array([-1, 0, 1]) * math.sqrt(3), np.array([1, 4, 1]) / 6


@dataclass(frozen=True)
class Noise:
    """The variance of the difference between two optimizers on one task, with one seed."""

    task_variance: float = (1 - SEED_VARIANCE_FRACTION) * DEFAULT_DEVIATION**2
    seed_variance: float = SEED_VARIANCE_FRACTION * DEFAULT_DEVIATION**2
    task_count: int = 0
    """The number of tasks from which the variances were estimated, or 0 for the defaults."""

    @classmethod
    def from_deviation(cls, deviation: float) -> "Noise":
        return cls((1 - SEED_VARIANCE_FRACTION) * deviation**2, SEED_VARIANCE_FRACTION * deviation**2)

    def compute_deviation(self, seeds: int = 1) -> float:
        return math.sqrt(self.task_variance + self.seed_variance / seeds)

    @classmethod
    def from_scores(cls, scores: Scores, families: Mapping[str, str | None]) -> "Noise":
        """Pool the estimates of the optimizer pairs that share `MIN_TASKS` tasks, or return the defaults."""
        runs: dict[str, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
        for (task, optimizer, seed), score in scores.items():
            runs[optimizer][task][seed] = score
        names, groups = sorted(runs)[:12], list(group_by_family(families).values())
        pairs = [
            _estimate_pair_noise(runs[a], runs[b], groups)
            for index, a in enumerate(names)
            for b in names[:index]
        ]
        pairs = [pair for pair in pairs if pair.task_count]
        if sum(pair.compute_deviation() for pair in pairs) <= TIE_TOLERANCE:
            return cls()
        weights = [pair.task_count - 1 for pair in pairs]
        parts = np.average(
            [(pair.task_variance, pair.seed_variance) for pair in pairs], axis=0, weights=weights
        )
        return cls(float(parts[0]), float(parts[1]), max(weights) + 1)


def _estimate_pair_noise(
    first: Mapping[str, dict[int, float]], second: Mapping[str, dict[int, float]], families: list[list[str]]
) -> Noise:
    observed = []
    for tasks in families:
        by_seed = defaultdict(list)
        for task in tasks:
            for seed in first.get(task, {}).keys() & second.get(task, {}).keys():
                by_seed[seed].append(first[task][seed] - second[task][seed])
        if by_seed:
            observed.append([sum(differences) / len(differences) for differences in by_seed.values()])
    if len(observed) < MIN_TASKS:
        return Noise()
    total = float(np.var([sum(differences) / len(differences) for differences in observed], ddof=1))
    repeated = [np.var(differences, ddof=1) for differences in observed if len(differences) > 1]
    seed_variance_weight = sum(1 / len(differences) for differences in observed) / len(observed)
    if repeated:
        seed_variance = min(float(np.mean(repeated)), total / seed_variance_weight)
    else:
        seed_variance = SEED_VARIANCE_FRACTION * total
    return Noise(max(total - seed_variance_weight * seed_variance, 0), seed_variance, len(observed))


def compute_detectable_lead(deviation: float, tasks: int, optimizers: int = 2, width: float = 100) -> float:
    """Return the smallest lead that a fixed grid detects, or infinity. Scores span `width` points."""
    if tasks < MIN_TASKS:
        return math.inf
    required = _compute_required_means(deviation, np.array([tasks]), np.array([CRITICAL_Z]), width)[0]
    return float(required + _compute_unit_shortfall(optimizers) * deviation / math.sqrt(tasks))


def compute_required_tasks(
    deviation: float, optimizers: int = 2, lead: float = REFERENCE_LEAD, width: float = 100
) -> int:
    """Return the task count of the smallest fixed grid that detects `lead`, to within about 2%."""
    counts = np.unique(np.geomspace(MIN_TASKS, MAX_TASKS, 600).round())
    means = lead - _compute_unit_shortfall(optimizers) * deviation / np.sqrt(counts)
    is_sufficient = _compute_typical_z(means, deviation, counts, width) >= CRITICAL_Z
    return int(counts[is_sufficient].min(initial=MAX_TASKS))


@cache
def _compute_unit_shortfall(optimizers: int) -> float:
    """Return the `POWER` quantile of how many standard errors the worst observed lead is below the truth."""
    shape = (min(optimizers, MAX_RIVALS + 1), SAMPLE_COUNT)
    means = np.random.default_rng(0).normal(0, math.sqrt(0.5), shape)
    return float(np.quantile((means[1:] - means[0]).max(axis=0), POWER))


def _compute_typical_z(
    means: Array, deviation: float, counts: np.ndarray, max_loss: float, bound_weight: float = 1
) -> Array:
    """Return `compute_bounded_z` for normal samples of `counts` values with exactly these moments."""
    values = means[..., None] + deviation * _NORMAL_NODES
    return compute_bounded_z(values, max_loss, counts[..., None] * _NORMAL_WEIGHTS, bound_weight)


def _compute_required_means(
    deviation: float, counts: np.ndarray, critical_z: Array, max_loss: float, bound_weight: float = 1
) -> Array:
    """Return the smallest sample mean that reaches `critical_z` at each of `counts`, or infinity."""
    means = np.broadcast_to(np.geomspace(max_loss / 1e4, 2 * max_loss, 500), (len(counts), 500))
    z = _compute_typical_z(means, deviation, counts[:, None], max_loss, bound_weight)
    return np.asarray(np.where(z >= critical_z[:, None], means, np.inf).min(axis=1))


def compute_sequential_lead(rule: StoppingRule, deviation: float) -> float:
    """Return the smallest lead at which `rule` selects the best optimizer with probability `POWER`.

    The result is infinite if the design is too small to reach any boundary.
    """
    rivals, ends = min(rule.optimizers - 1, MAX_RIVALS), np.array(rule.ends)
    sizes = np.diff(ends, prepend=0)
    rng = np.random.default_rng(0)
    draws = min(SAMPLE_COUNT, 2_000_000 // (len(ends) * (rivals + 1)))
    totals = (rng.normal(0, deviation, (rivals + 1, draws, len(ends))) * np.sqrt(sizes / 2)).cumsum(axis=-1)
    errors = (totals[0] - totals[1:]) / ends
    max_loss = rule.width * (SINGLE_RUN_LOSS_FRACTION if rule.uses_single_run_loss else 1)
    # The mean difference that ends the test of a rival, and the one below which the sweep gives up.
    required, futile = np.full((2, len(ends)), np.inf)
    for shift, boundary in {rule.margin: rule.margin_boundary, 0: rule.lead_boundary}.items():
        means = _compute_required_means(deviation, ends, boundary, max_loss - shift, rule.bound_weight)
        required = np.minimum(required, means - shift)
        futile_means = rule.compute_futility_boundary(boundary) * deviation / np.sqrt(ends)
        futile = np.minimum(futile, futile_means + rule.futility_penalty - shift)
    # The observed difference must also be positive, or the rule would select another optimizer.
    leads = np.maximum(required, 0) - errors
    leads[..., 1:] = np.maximum(leads[..., 1:], np.maximum.accumulate(futile - errors, axis=-1)[..., :-1])
    lead = float(np.quantile(np.minimum(leads.min(axis=-1).max(axis=0), 1e9), POWER))
    return math.inf if lead >= 1e9 else max(lead, 0)


def estimate_block_fractions(rule: StoppingRule, deviation: float, lead: float) -> Array:
    """Return optimizers x blocks: the probability of running each, if the challenger or the first leads."""
    shape = (rule.optimizers, rule.ends[-1])
    is_ahead = np.arange(rule.optimizers) == (rule.challenger or 0)
    sweeps = max(5, min(SIMULATED_SWEEP_COUNT, 100_000 // math.prod(shape)))
    noise = np.random.default_rng(0).normal(0, deviation / math.sqrt(2), (sweeps, *shape))
    decisions = rule.decide_batch(50 + lead * (is_ahead[:, None] - 0.5) + noise)
    blocks = np.array([decision.blocks for decision in decisions])
    return np.asarray((blocks[..., None] > np.arange(len(rule.ends))).mean(axis=0))
