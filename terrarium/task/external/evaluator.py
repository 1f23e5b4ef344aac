"""The evaluator of every external task."""

from dataclasses import dataclass
from typing import Any

from terrarium.contract import Candidate
from terrarium.errors import UsageError
from terrarium.task.external import trial
from terrarium.task.external.harness import Harness
from terrarium.task.result import EvalResult, make_failure

COMPARE = "compare"
"""An example with this key requests a comparison with the original evaluator, instead of a score."""


@dataclass(frozen=True)
class ExternalEvaluator:
    harness: Harness

    def prepare(self) -> None:
        try:
            trial.check_harness(self.harness)
        except UsageError as error:
            raise UsageError(f"{self.harness.benchmark.name}: {error}") from None

    def __call__(self, candidate: Candidate, example: dict[str, str] | None) -> EvalResult:
        if not isinstance(candidate, str):
            raise TypeError("a candidate must be one source file")
        mode = example["mode"] if example else "train"
        if example and COMPARE in example:
            return self._compare_with_original(candidate, mode)
        verdict = self.harness.evaluate(candidate, mode).verdict
        info: dict[str, Any] = ({"metrics": verdict.metrics} if verdict.metrics else {}) | verdict.feedback
        score = self.harness.get_score(verdict)
        if verdict.failure or score is None:
            return make_failure(verdict.failure or "the evaluator gave no score", info)
        return EvalResult(score, info)

    def _compare_with_original(self, candidate: str, mode: str) -> EvalResult:
        """Score 1 if the original evaluator agrees on `candidate`, or else 0 with the difference."""
        protected = self.harness.evaluate(candidate, mode)
        original = self.harness.unprotected.evaluate(candidate, mode)
        comparison = self.harness.compare_results(candidate, protected, original, mode)
        return (
            EvalResult(1, {}) if comparison.agrees else EvalResult(0, {"difference": comparison.describe()})
        )
