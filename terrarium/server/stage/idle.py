"""Counters that detect a stage that makes no progress. docs/fairness.md lists the limits."""

from collections.abc import Hashable
from dataclasses import dataclass, field


@dataclass
class IdleCounters:
    calls: int = 0
    """Model calls since the last new evaluation."""
    repeats: int = 0
    """Repeated evaluations and shell commands since the last new evaluation."""
    unaided: int = 0
    """New candidates since the last model call."""
    candidates: set[int | None] = field(default_factory=set)
    _seen: set[Hashable] = field(default_factory=set)

    def record_call(self, *, uses_budget: bool) -> None:
        """Count a model call. It resets `unaided` only if it `uses_budget`, as free calls are unbounded."""
        self.calls += 1
        if uses_budget:
            self.unaided = 0

    def has_requested(self, candidate: int, example: str) -> bool:
        """Return whether this launch has requested that evaluation. Keys may include the occurrence."""
        return (candidate, example) in self._seen or (candidate, example, 0) in self._seen

    def record_request(self, candidate: int | None, evaluations: list[Hashable]) -> bool:
        """Count a request for evaluations, or for a command if there are none. Return whether it is new."""
        if self._seen.issuperset(evaluations):
            self.repeats += 1
            return False
        self._seen.update(evaluations)
        self.calls = self.repeats = 0
        self.unaided += candidate not in self.candidates
        self.candidates.add(candidate)
        return True
