"""Score one reply with the scorer that a task specifies."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from terrarium.task.cases import Case, format_value
from terrarium.task.prompt import quantities, scorers
from terrarium.task.prompt.answers import extract_last_box, list_accepted_answers
from terrarium.task.prompt.labels import Labels
from terrarium.task.prompt.settings import PromptSettings
from terrarium.task.result import read_result
from terrarium.task.spec import Evaluator


@dataclass(frozen=True)
class ReplyScorer:
    """Runs any scorer that needs no model. It is an evaluator whose candidate is the reply."""

    settings: PromptSettings
    labels: tuple[str, ...] = ()
    """For `label`: the expected answers of all the cases."""
    function: Evaluator | None = None
    """For `FILE.py`: the user's `evaluate(reply, case)`."""

    def prepare(self) -> None:
        if self.function:
            self.function.prepare()
        elif self.settings.scorer == "math":
            import terrarium.task.prompt.symbolic  # noqa: F401 (so that no evaluation waits for it)

    def __call__(self, candidate: Any, example: Case) -> tuple[float, dict[str, Any]]:
        if self.function:
            score, info = read_result(self.function(candidate, example))
            if score is None:
                raise ValueError(f"{self.settings.scorer}: {info['error']}")
            return score, info
        answer = self._extract_answer(candidate)
        if answer is None:
            feedback = f"{self.describe_wrong_answer(example)} No answer was found in the reply."
            return 0.0, {"feedback": feedback, "no_answer": "not found"}
        is_correct = self._is_correct(answer, example[self.settings.answer_column])
        feedback = "Right." if is_correct else self.describe_wrong_answer(example)
        return float(is_correct), {"feedback": feedback}

    def describe_wrong_answer(self, example: Case) -> str:
        """Return the feedback for a wrong answer."""
        if self.function or self.settings.scorer == "rubric":
            return "Wrong."
        expected = example[self.settings.answer_column]
        answers = list_accepted_answers(expected)
        if len(answers) > 1:
            return f"Wrong. Expected one of: {format_value(answers)}"
        return f"Wrong. Expected: {format_value(answers[0]).strip()}"

    def extract_truncated_answer(self, reply: str) -> str | None:
        """Return the part of a truncated `reply` that is known to be its answer, or None."""
        if self.settings.scorer in ("numeric", "math"):
            return reply if extract_last_box(reply) else None
        if self.settings.scorer in ("contains", "regex", "label"):
            first_sentence = re.match(r".*?(?:[.!](?=\s)|\n)", reply)
            return first_sentence and first_sentence[0]
        return reply if self.settings.scorer == "rubric" else None

    @cached_property
    def _labels(self) -> Labels:
        return Labels.from_values(self.labels, self.settings.case_sensitive)

    def _extract_answer(self, reply: str) -> Any:
        """Return the answer in the form that the scorer compares, or None if `reply` gives none."""
        match self.settings.scorer:
            case "grid":
                return scorers.extract_grid(reply)
            case "numeric":
                return quantities.extract_numbers(reply)
            case "math":
                return quantities.extract_math(reply)
            case "label":
                return self._labels.extract(reply)
            case _:
                return reply.strip() or None

    def _is_correct(self, answer: Any, expected: Any) -> bool:
        settings, accepted = self.settings, list_accepted_answers(expected)
        texts = map(format_value, accepted)
        match settings.scorer:
            case "grid":
                return bool(answer == re.sub(r"\s", "", format_value(expected)))
            case "numeric":
                return any(quantities.matches_numeric(answer, text, settings.tolerance) for text in texts)
            case "math":
                return any(quantities.matches_math(answer, text) for text in texts)
            case "label":
                return answer in map(self._labels.normalize, texts)
            case "exact":
                matches, accepted = scorers.matches_exact, [*accepted, expected]
            case name:
                matches = scorers.contains_answer if name == "contains" else scorers.matches_regex
        return any(matches(answer, value, settings.case_sensitive) for value in accepted)
