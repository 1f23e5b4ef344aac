"""Tracking of a resumed engine's replay of the requests that an earlier launch recorded."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from terrarium.budget import Spend
from terrarium.ledger.progress import Best, StageProgress
from terrarium.ledger.stages import Step


@dataclass
class Replay:
    pending: set[Hashable]
    """The recorded requests that the engine has not replayed yet."""
    pending_spend: Spend
    """The charge for `pending`. It is hidden from the engine, so that the replay sees the original spend."""
    steps: Sequence[Step]
    """The recorded steps of the stage."""
    _occurrences: Counter[Hashable] = field(default_factory=Counter)

    def count_occurrence(self, request: Hashable) -> int:
        """Increment the count of `request` in this launch, and return the previous count."""
        self._occurrences[request] += 1
        return self._occurrences[request] - 1

    def mark_replayed(self, request: Hashable, cost: Spend) -> None:
        if request in self.pending:
            self.pending.remove(request)
            self.pending_spend = self.pending_spend.subtract(cost)

    def get_visible_spend(self, spent: Spend) -> Spend:
        return spent.subtract(self.pending_spend) if self.pending else spent

    def get_visible_best(self, progress: StageProgress) -> Best:
        """Return the best candidate as of the evaluations that the engine has replayed."""
        if not self.pending:
            return progress.best
        evaluation_count = self.get_visible_spend(progress.spend).evals
        index = bisect_right(self.steps, evaluation_count, lo=1, key=lambda step: step.spend.evals)
        return self.steps[index - 1].best
