"""The stopping rule of `until=decided`: a group-sequential test of the leader against each rival.

The rule is a pure function of the scores that it has requested, so a resumed sweep and every report reach
the same decisions. docs/statistics.md gives the rule and its measured error rates.
"""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from terrarium.stats import legacy_tests
from terrarium.stats.boundaries import compute_boundary
from terrarium.stats.bounded import compute_bounded_z, compute_student_z, remove_task_effects
from terrarium.stats.sign_flip import ALPHA, Array

LEAD_SHAPE, MARGIN_SHAPE = 0.5, 0.25
"""Exponents that make early boundaries stricter: 0 is Pocock's boundary, and 0.5 is O'Brien and Fleming's."""
FUTILITY_Z = 1.645
"""Stop for futility if the final boundary is this many standard deviations of the remaining data away."""
FIRST_ATTEMPT_FRACTION = 0.9
"""The fraction of `ALPHA` for a directory's first challenger. All later ones share the remainder."""
REDUCED_BOUND_WEIGHT, MIN_ANALYSES_FOR_REDUCTION = 0.65, 12
"""A rare loss gives few chances to cross the boundary, so with many analyses a weight of 1 is too strict."""

Conclusion = Literal["running", "winner", "within margin", "undecided"]


@dataclass(frozen=True)
class Decision:
    """The result of the stopping rule. Optimizers are indices into the first axis of the score matrix."""

    conclusion: Conclusion
    blocks: tuple[int, ...]
    """The number of analyzed blocks of each optimizer."""
    leader: int | None = None
    """The optimizer that is tested against the others: the challenger, or else the best so far."""
    unbeaten: tuple[int, ...] = ()
    """The rivals that the leader has yet to beat."""
    waiting: tuple[int, ...] = ()
    """The optimizers whose next block is needed."""


class _PairResults(NamedTuple):
    """The tests of leaders against rivals at one interim analysis, with one element for each pair."""

    leads: np.ndarray
    """Whether the leader is significantly ahead."""
    within: np.ndarray
    """Whether the leader is significantly non-inferior: less than the margin behind."""
    conclusive_later: np.ndarray
    """Whether either test could still become significant at a later analysis."""


@dataclass(frozen=True)
class StoppingRule:
    optimizers: int
    ends: tuple[int, ...]
    """The number of observations at the end of each block."""
    margin: float = 0
    bounds: tuple[float, float] = (0, 100)
    """The minimum and maximum possible score."""
    fixed_tasks: int = 0
    """If observations are rounds of seeds, the number of tasks in a round."""
    challenger: int | None = None
    attempt: int = 1
    """The challenger's ordinal among those that were tested against the same stored runs."""
    legacy: bool = False
    """Whether to use `legacy_tests`."""

    @property
    def alpha(self) -> float:
        """The one-sided level of each test."""
        if self.challenger is None:
            # Either of two tied optimizers can win falsely; with a margin, all but one can be selected.
            return ALPHA / (max(2, self.optimizers - 1) if self.margin else 2)
        if self.attempt == 1:
            return ALPHA * FIRST_ATTEMPT_FRACTION
        return ALPHA * (1 - FIRST_ATTEMPT_FRACTION) / (self.attempt * (self.attempt - 1))

    @property
    def width(self) -> float:
        return self.bounds[1] - self.bounds[0]

    @property
    def uses_single_run_loss(self) -> bool:
        """Whether an unobserved loss is one extreme run, instead of two at opposite ends of the scale."""
        return self.challenger is not None and not self.fixed_tasks

    @property
    def bound_weight(self) -> float:
        return REDUCED_BOUND_WEIGHT if len(self.ends) >= MIN_ANALYSES_FOR_REDUCTION else 1

    @cached_property
    def lead_boundary(self) -> Array:
        """The critical normal deviate of the test of a lead, at each interim analysis."""
        return compute_boundary(self.ends, self.alpha, legacy_tests.LEAD_SHAPE if self.legacy else LEAD_SHAPE)

    @cached_property
    def margin_boundary(self) -> Array:
        """The critical normal deviate of the test of the margin, at each interim analysis."""
        shape = legacy_tests.MARGIN_SHAPE if self.legacy else MARGIN_SHAPE
        return compute_boundary(self.ends, self.alpha, shape)

    def compute_futility_boundary(self, boundary: Array) -> Array:
        """Return the deviate at each interim analysis below which `boundary` is unlikely to be reached."""
        fractions = np.array(self.ends) / self.ends[-1]
        return np.asarray(boundary[-1] * np.sqrt(fractions) - FUTILITY_Z * np.sqrt(1 - fractions))

    @property
    def possible(self) -> np.ndarray:
        """Whether winning every task by the whole scale would be significant, at each interim analysis."""
        return np.asarray(0.5 ** np.array(self.ends) <= [NormalDist().cdf(-z) for z in self.lead_boundary])

    def count_complete_blocks(self, scores: Array) -> np.ndarray:
        """Return the number of leading blocks without NaN in each row of `scores`."""
        return np.asarray(np.isfinite(scores.cumsum(axis=-1)[..., np.array(self.ends) - 1]).sum(axis=-1))

    def decide(self, scores: Array) -> Decision:
        """Apply the rule to `scores`: optimizers x observations on the 0-100 scale, NaN where not run."""
        return self.decide_batch(scores[None])[0]

    def decide_batch(self, scores: Array) -> list[Decision]:
        """Return `decide` for each of `scores`: sweeps x optimizers x observations."""
        complete_blocks, evidence = self.count_complete_blocks(scores), _Evidence(self, np.nan_to_num(scores))
        blocks, leaders = np.zeros(scores.shape[:2], int), np.full(len(scores), -1)
        unbeaten, waiting = np.ones(blocks.shape, bool), np.ones(blocks.shape, bool)
        conclusions = np.full(len(scores), "running", object)
        while True:
            has_missing_run = (waiting & (complete_blocks <= blocks)).any(axis=1)
            active = np.flatnonzero(waiting.any(axis=1) & ~has_missing_run)
            if not len(active):
                break
            blocks[active] += waiting[active]
            block_counts = blocks[active].max(axis=1)
            is_current = blocks[active] == block_counts[:, None]
            leaders[active] = evidence.select_leaders(active, block_counts, is_current)
            leads, within, conclusive_later = evidence.get_results(active, leaders[active], blocks[active])
            is_leader = np.arange(self.optimizers) == leaders[active, None]
            remaining = ~(leads | within | is_leader)
            # A paused rival that a new leader has not beaten first catches up.
            lagging = remaining & ~is_current
            is_hopeless = (block_counts == len(self.ends)) | (remaining & ~conclusive_later).any(axis=1)
            conclusions[active] = np.select(
                [(leads | is_leader).all(axis=1), ~remaining.any(axis=1), is_hopeless & ~lagging.any(axis=1)],
                ["winner", "within margin", "undecided"],
                "running",
            ).tolist()
            next_block = np.where(lagging.any(axis=1, keepdims=True), lagging, remaining | is_leader)
            unbeaten[active] = remaining
            waiting[active] = next_block & (conclusions[active] == "running")[:, None]
        return [
            Decision(
                conclusions[sweep],
                tuple(blocks[sweep].tolist()),
                None if leader < 0 else leader,
                tuple(np.flatnonzero(unbeaten[sweep]).tolist()),
                tuple(np.flatnonzero(waiting[sweep]).tolist()),
            )
            for sweep, leader in enumerate(leaders.tolist())
        ]

    def supports_claim(self, scores: Array, decision: Decision) -> bool:
        """Return whether these tests confirm the claim of another rule's `decision`, on the same blocks."""
        evidence = _Evidence(self, np.nan_to_num(scores)[None])
        leads, within, _ = evidence.get_results(
            np.array([0]), np.array([decision.leader]), np.array([decision.blocks])
        )
        confirmed = leads if decision.conclusion == "winner" else leads | within
        return bool(confirmed.sum() == self.optimizers - 1)

    def run_tests(self, leader_scores: Array, rival_scores: Array, index: int) -> _PairResults:
        """Run the interim analysis `index` on scores of the shape pairs x observations."""
        differences = leader_scores - rival_scores
        if self.legacy:
            return self._run_legacy_tests(differences, index)
        max_loss: Array | float = self.width
        if self.uses_single_run_loss:
            low, high = self.bounds
            max_loss = np.maximum(rival_scores.mean(axis=-1) - low, high - leader_scores.mean(axis=-1))
        elif self.fixed_tasks:
            by_task = differences.reshape(len(differences), -1, self.fixed_tasks).swapaxes(1, 2)
            differences, max_loss = remove_task_effects(by_task, max_loss)

        # Ties alone have no variance, so any penalty would make them an infinitely bad trend.
        penalty = self.futility_penalty * differences.any(axis=-1, keepdims=True)

        def run_test(shift: float, boundary: Array) -> tuple[np.ndarray, np.ndarray]:
            z = compute_bounded_z(differences + shift, max_loss - shift, bound_weight=self.bound_weight)
            trend_z = compute_student_z(differences + shift - penalty)
            return z >= boundary[index], trend_z >= self.compute_futility_boundary(boundary)[index]

        leads, reachable = run_test(0, self.lead_boundary)
        if not self.margin:
            return _PairResults(leads, leads, reachable)
        within, margin_reachable = run_test(self.margin, self.margin_boundary)
        return _PairResults(leads, within, reachable | margin_reachable)

    @property
    def futility_penalty(self) -> float:
        """The part of a mean difference that the unobserved loss cancels at the final analysis."""
        return 0 if self.uses_single_run_loss else self.bound_weight * self.width / self.ends[-1]

    def _run_legacy_tests(self, differences: Array, index: int) -> _PairResults:
        leads = legacy_tests.is_lead_significant(differences, self.lead_boundary[index])
        reachable = (
            compute_student_z(differences) >= self.compute_futility_boundary(self.lead_boundary)[index]
        )
        if not self.margin:
            return _PairResults(leads, leads, reachable)
        margin_z = legacy_tests.compute_margin_z(differences, self.margin)
        reachable |= margin_z >= self.compute_futility_boundary(self.margin_boundary)[index]
        return _PairResults(leads, margin_z >= self.margin_boundary[index], reachable)


class _Evidence:
    """The test results of a batch of sweeps, computed on demand. Arrays are sweeps x leaders x rivals."""

    def __init__(self, rule: StoppingRule, scores: Array) -> None:
        self.rule, self.scores = rule, scores
        self.totals = scores.cumsum(axis=-1)[..., np.array(rule.ends) - 1].round(9)
        shape = (len(scores), rule.optimizers, rule.optimizers)
        self.analysis_counts = np.zeros(shape[:2], int)
        # The index of the first significant analysis, or `len(rule.ends)` if there is none.
        self.first_lead, self.first_within = np.full((2, *shape), len(rule.ends))
        self.conclusive_later = np.zeros(shape, bool)

    def select_leaders(
        self, sweeps: np.ndarray, block_counts: np.ndarray, eligible: np.ndarray
    ) -> np.ndarray:
        """Return each sweep's challenger, or its `eligible` optimizer with the best mean."""
        if self.rule.challenger is not None:
            return np.full(len(sweeps), self.rule.challenger)
        return np.asarray(
            np.where(eligible, self.totals[sweeps, :, block_counts - 1], -np.inf).argmax(axis=1)
        )

    def get_results(self, sweeps: np.ndarray, leaders: np.ndarray, blocks: np.ndarray) -> _PairResults:
        """Return sweeps x rivals. A paused rival is compared only on the `blocks` that it has run."""
        counts, required_counts = self.analysis_counts[sweeps, leaders], blocks.max(axis=1)
        for index in range(counts.min(), required_counts.max()):
            is_due = (counts <= index) & (index < required_counts)
            self._run_analysis(sweeps[is_due], leaders[is_due], index)
        self.analysis_counts[sweeps, leaders] = required_counts
        return _PairResults(
            self.first_lead[sweeps, leaders] < blocks,
            self.first_within[sweeps, leaders] < blocks,
            self.conclusive_later[sweeps, leaders],
        )

    def _run_analysis(self, sweeps: np.ndarray, leaders: np.ndarray, index: int) -> None:
        is_open = self.first_lead[sweeps, leaders] > index
        rows, rivals = np.nonzero(is_open & (np.arange(self.rule.optimizers) != leaders[:, None]))
        if not len(rows):
            return
        sweeps, leaders, scores = sweeps[rows], leaders[rows], self.scores[..., : self.rule.ends[index]]
        results = self.rule.run_tests(scores[sweeps, leaders], scores[sweeps, rivals], index)
        pairs = (sweeps, leaders, rivals)
        for first, is_significant in ((self.first_lead, results.leads), (self.first_within, results.within)):
            first[pairs] = np.where(is_significant, np.minimum(first[pairs], index), first[pairs])
        self.conclusive_later[pairs] = results.conclusive_later
