"""Accumulate a stage's spend and best candidate, identically in the server and from the ledger."""

from collections.abc import Collection
from math import inf
from typing import NamedTuple

from terrarium._util.scores import compute_mean, compute_score_floor, select_best
from terrarium.budget import Spend


class Best(NamedTuple):
    candidate: int | None = None
    """The document id. None on a seedless task before the first valid proposal."""
    score: float | None = None

    @property
    def rank(self) -> float:
        return -inf if self.score is None else self.score


class _Samples(NamedTuple):
    """The evaluations of one candidate on one example."""

    valid_mean: float = 0
    valid_count: int = 0
    failure_count: int = 0

    def compute_mean(self, floor: float) -> float:
        if not self.failure_count:
            return self.valid_mean
        valid_fraction = self.valid_count / (self.valid_count + self.failure_count)
        return valid_fraction * self.valid_mean + (1 - valid_fraction) * floor


class StageProgress:
    """A stage's total charge, and its best candidate among those scored on the full selection set.

    A failed example scores the floor, which falls whenever a lower valid score is seen.
    """

    def __init__(
        self, selection: Collection[str], start: int | None, low_anchor: float | None = None
    ) -> None:
        self.spend = Spend()
        self.best = Best(start)
        self.lowest: float | None = None
        self.start_lowest: float | None = None
        """The lowest valid score of the starting candidate's scoring, which precedes the stage."""
        self.means: dict[int, float] = {}
        self.candidates = {start} if start else set()
        self.proposals_at_gain = 0
        self._selection, self._low_anchor = frozenset(selection), low_anchor
        self._samples: dict[int, dict[str, _Samples]] = {}
        self._candidates_with_failures: set[int] = set()

    def charge(self, cost: Spend) -> None:
        self.spend = self.spend.add(cost)

    def add_result(self, candidate: int, example: str, score: float | None, counts: bool = True) -> None:
        """Add one evaluation. `score` is None if it failed, and `counts` is False if it exceeded a cap."""
        self.candidates.add(candidate)
        if not counts or (score is None and not example):
            return
        lowers_floor = score is not None and (self.lowest is None or score < self.lowest)
        if lowers_floor:
            self.lowest = score
        if example in self._selection:
            self._add_sample(candidate, example, score)
        for other in self._candidates_with_failures - {candidate} if lowers_floor else ():
            self._update_mean(other)
        if example in self._selection or (lowers_floor and candidate in self._candidates_with_failures):
            self._update_mean(candidate)

    def list_unscored_examples(self, candidate: int) -> list[str]:
        return sorted(self._selection.difference(self._samples.get(candidate, ())))

    def _add_sample(self, candidate: int, example: str, score: float | None) -> None:
        samples = self._samples.setdefault(candidate, {})
        mean, count, failure_count = samples.get(example) or _Samples()
        if score is None:
            samples[example] = _Samples(mean, count, failure_count + 1)
            self._candidates_with_failures.add(candidate)
        else:
            samples[example] = _Samples(mean + (score - mean) / (count + 1), count + 1, failure_count)

    def _update_mean(self, candidate: int) -> None:
        samples = self._samples[candidate].values()
        if len(samples) < len(self._selection) or not any(sample.valid_count for sample in samples):
            return
        floor = compute_score_floor([self.lowest], self._low_anchor)
        mean = self.means[candidate] = compute_mean([sample.compute_mean(floor) for sample in samples])
        if mean > self.best.rank:
            self.best, self.proposals_at_gain = Best(candidate, mean), self.spend.proposals
        elif candidate == self.best.candidate and mean < self.best.rank:
            leader = select_best(self.means) or candidate
            self.best = Best(leader, self.means[leader])
