"""Detection of an evaluator that fails on every candidate, before it consumes the budget."""

from collections import defaultdict
from dataclasses import dataclass, field


@dataclass
class FailureMonitor:
    """Tracks the errors of each task until one of its evaluations succeeds."""

    working_tasks: set[str]
    _errors: defaultdict[str, defaultdict[str, set[int]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(set))
    )

    def record_result(self, task: str, candidate: int, error: str | None) -> int:
        """Return the number of candidates that failed with `error`, or 0 unless all of the task's have."""
        if error is None or task in self.working_tasks:
            self.working_tasks.add(task)
            self._errors.pop(task, None)
            return 0
        errors = self._errors[task]
        errors[error].add(candidate)
        if not all(errors[error].issuperset(others - {candidate}) for others in errors.values()):
            return 0
        return len(errors[error])
