"""A group-sequential test of whether an answer's gain over the baseline is significant.

docs/optimize.md describes the method and its error rates in simulation.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Annotated, NamedTuple

from pydantic import Field

from terrarium._util.scores import compute_mean
from terrarium.config.schema import Section

DEFAULT_CONFIDENCE = 0.95
EARLY_PAIRS = 8
MAIN_PAIRS = 24
EARLY_ALPHA_FRACTION, LATER_ALPHA_FRACTION = 0.2, 0.2
"""Fractions of alpha: for the early analysis, and for all analyses after the main one together."""
ROUND_GROWTH_FACTOR = 3
MIN_CASES = 8
"""The minimum number of held-out cases from which a gain generalizes to other cases."""
MIN_SUBSETS, MAX_SUBSETS = 2_000, 1_000_000
POWER = 0.8

Scores = Sequence[Sequence[float]]
"""Scores indexed by round and then by case."""


class GainSettings(Section):
    confidence: Annotated[float, Field(ge=0, le=0.999)] = DEFAULT_CONFIDENCE
    pairs: Annotated[int, Field(ge=1, le=1_000_000)] = MAIN_PAIRS


class InterimAnalysis(NamedTuple):
    """A test of the gain after `rounds` rounds, at the significance level `alpha`."""

    rounds: int
    alpha: float


@dataclass(frozen=True)
class Gain:
    """The comparison of the answer with the baseline, on scores that the search did not use."""

    baseline: float | None
    optimized: float | None
    cases: int
    pairs: int = 0
    interval: tuple[float, float] | None = None
    """None if no test was run. A bound is infinite if there are too few pairs to compute it."""
    cases_needed: int | None = None
    """The approximate number of test cases required to detect this gain, if cases are the limiting factor."""
    pairs_needed: int | None = None
    """The value of the `pairs` setting required to detect this gain, otherwise."""

    @property
    def size(self) -> float | None:
        return None if self.baseline is None or self.optimized is None else self.optimized - self.baseline

    @property
    def is_significant(self) -> bool:
        if self.size is None:
            return self.optimized is not None
        return (self.interval[0] if self.interval else self.size) > 0


@dataclass(frozen=True)
class GainRule:
    """The schedule and the test for a task with `cases` cases. A round scores both candidates on each."""

    settings: GainSettings
    cases: int
    held_out: bool

    @property
    def analyses(self) -> list[InterimAnalysis]:
        """The first analysis, and the later ones that `settings.pairs` allows."""
        first, *later = self._list_all_analyses()
        max_rounds = math.ceil(self.settings.pairs / self.cases)
        return [first, *(analysis for analysis in later if analysis.rounds <= max_rounds)]

    def measure(self, baseline: Scores, answer: Scores, analysis: InterimAnalysis) -> Gain:
        """Test the paired differences between `answer` and `baseline` at the level `analysis.alpha`."""
        round_differences = [
            [after - before for before, after in zip(baseline_round, answer_round, strict=True)]
            for baseline_round, answer_round in zip(baseline, answer, strict=True)
        ]
        # A model may give the same reply to a case every time, so repeats are not independent observations.
        by_case = self.held_out and self.cases >= MIN_CASES
        if by_case:
            differences = [compute_mean(repeats) for repeats in zip(*round_differences, strict=True)]
        else:
            differences = _flatten_scores(round_differences)
        low, high = compute_interval(differences, analysis.alpha)
        cases_needed = pairs_needed = None
        if low <= 0 < compute_mean(differences):
            if by_case:
                cases_needed = max(_estimate_sample_size(differences, analysis.alpha), self.cases + 1)
            else:
                pairs_needed = self._estimate_required_pairs(differences, analysis)
        return Gain(
            baseline=compute_mean(_flatten_scores(baseline)),
            optimized=compute_mean(_flatten_scores(answer)),
            cases=self.cases,
            pairs=len(round_differences) * self.cases,
            interval=(low, high),
            cases_needed=cases_needed,
            pairs_needed=pairs_needed,
        )

    def _estimate_required_pairs(self, differences: list[float], current: InterimAnalysis) -> int | None:
        """Return the pair count of the first analysis after `current` with enough power, if there is one."""
        for rounds, alpha in self._list_all_analyses():
            pair_count = rounds * self.cases
            if rounds > current.rounds and pair_count >= _estimate_sample_size(differences, alpha):
                return pair_count
        return None

    def _list_all_analyses(self) -> list[InterimAnalysis]:
        """Divide alpha among all analyses, so that the error rate holds however often `pairs` is raised."""
        alpha = 1 - self.settings.confidence
        early_rounds = math.ceil(EARLY_PAIRS / self.cases)
        main_rounds = math.ceil(MAIN_PAIRS / self.cases)
        main_fraction = 1 - LATER_ALPHA_FRACTION
        analyses = []
        if early_rounds < main_rounds and self.cases < MIN_CASES:
            analyses.append(InterimAnalysis(early_rounds, alpha * EARLY_ALPHA_FRACTION))
            main_fraction -= EARLY_ALPHA_FRACTION
        analyses.append(InterimAnalysis(main_rounds, alpha * main_fraction))
        for step in range(1, 8):
            rounds = main_rounds * ROUND_GROWTH_FACTOR**step
            analyses.append(InterimAnalysis(rounds, alpha * LATER_ALPHA_FRACTION / 2**step))
        return analyses


def _flatten_scores(scores: Scores) -> list[float]:
    return [score for round_scores in scores for score in round_scores]


def is_conclusive(gain: Gain) -> bool:
    """Return whether no more pairs are needed: the interval excludes zero, or every pair was a tie."""
    return not gain.interval or gain.interval[0] > 0 or gain.interval[1] <= 0


def compute_interval(differences: Sequence[float], alpha: float) -> tuple[float, float]:
    """Return bounds on the mean of `differences`, each with an error probability of at most `alpha`.

    The bounds are quantiles of the means of random subsets, which inverts the paired sign-flip test.
    They are exact for any symmetric distribution.
    """
    # Deferred, because every command that parses `GainSettings` imports this module.
    import numpy as np

    from terrarium.stats.sign_flip import enumerate_signs

    values, count = np.array(differences), len(differences)
    subsets = min(max(MIN_SUBSETS, math.ceil(50 / alpha)), MAX_SUBSETS)
    if 2**count <= subsets:
        subsets = 2**count
        blocks = iter([enumerate_signs(count) < 0])
    else:
        random, rows = np.random.default_rng(0), max(2**20 // count, 1)
        sizes = (min(rows, subsets - 1 - start) for start in range(0, subsets - 1, rows))
        blocks = (random.integers(2, size=(size, count), dtype=bool) for size in sizes)
    # The empty subset corresponds to the observed signs, and counts against both bounds.
    masks = (block[block.any(axis=1)] for block in blocks)
    means = np.sort(np.concatenate([mask @ values / mask.sum(axis=1) for mask in masks]))
    means[np.abs(means) <= 1e-12 * np.abs(values).max()] = 0  # Rounding must not break a tie.
    rank = math.floor(alpha * subsets + 1e-9) - (subsets - len(means))
    if rank < 0:
        return -math.inf, math.inf
    size = compute_mean(differences)
    return min(float(means[rank]), size), max(float(means[-1 - rank]), size)


def _estimate_sample_size(differences: Sequence[float], alpha: float) -> int:
    """Return the approximate sample size that detects the mean of `differences` with the power `POWER`."""
    size = compute_mean(differences)
    # The sign-flip test's null variance is the mean square of the differences, not their variance.
    ratio = compute_mean([(difference / size) ** 2 for difference in differences])
    quantile = NormalDist().inv_cdf
    return math.ceil((quantile(1 - alpha) + quantile(POWER)) ** 2 * min(ratio, 1e12))
