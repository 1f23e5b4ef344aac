"""Check a prompt task's scorer on synthetic replies, without model calls."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from terrarium.contract import Candidate
from terrarium.task.cases import SPLITS, Case, format_value
from terrarium.task.prompt.answers import list_accepted_answers
from terrarium.task.prompt.evaluator import PromptEvaluator
from terrarium.task.prompt.scoring import ReplyScorer
from terrarium.task.result import EvalResult
from terrarium.task.spec import TaskSpec

EXPECTED_ANSWERS = {"reply": "each case's own answers"}
MAX_CONSTANT_SCORE_FRACTION = 0.9
MIN_CASES = 3
"""With fewer cases, a high score for a constant reply is not evidence of a faulty scorer."""


@dataclass(frozen=True)
class _ReplyEvaluator:
    """An evaluator whose candidate is the reply itself, or `EXPECTED_ANSWERS`."""

    scorer: ReplyScorer

    def prepare(self) -> None:
        self.scorer.prepare()

    def __call__(self, candidate: Candidate, example: Case) -> tuple[float, dict[str, Any]]:
        replies = [candidate] if isinstance(candidate, str) else self.list_answers(example)
        results = [(self.scorer(reply, example)[0], {"reply": reply}) for reply in replies]
        return min(results, key=lambda result: result[0])

    def list_answers(self, case: Case) -> list[str]:
        settings = self.scorer.settings
        expected = case.get(settings.answer_column or "expected")
        if expected is None:
            return []
        is_single_answer = settings.scorer == "grid" or (
            settings.scorer_file and not isinstance(expected, list)
        )
        answers = [expected] if is_single_answer else list_accepted_answers(expected)
        return [format_value(answer).strip() for answer in answers]


def build_scorer_task(spec: TaskSpec) -> TaskSpec | None:
    """Return a task that scores replies with the scorer of `spec`, or None if that cannot be checked."""
    evaluator = spec.evaluator
    if not isinstance(evaluator, PromptEvaluator) or evaluator.settings.scorer == "rubric":
        return None
    name, version = f"{spec.name}-scorer", f"{spec.version}-scorer"
    return replace(spec, name=name, version=version, evaluator=_ReplyEvaluator(evaluator.scorer), seed=None)


def check_scorer(
    spec: TaskSpec, score: Callable[[Candidate, list[str]], list[EvalResult]]
) -> Iterator[tuple[bool, str, str]]:
    """Yield whether each check passed, its name and its detail. `spec` is from `build_scorer_task`."""
    evaluator = spec.evaluator
    assert isinstance(evaluator, _ReplyEvaluator)
    answers = {
        id: evaluator.list_answers(spec.get_example(id)) for split in SPLITS for id in spec.list_ids(split)
    }
    low, high = spec.range or (0, 1)
    ids = [id for id in answers if answers[id]]
    # The regex scorer's expected values are patterns, which need not match themselves.
    if ids and evaluator.scorer.settings.scorer != "regex":
        title = "the expected answers score"
        results = zip(ids, score(EXPECTED_ANSWERS, ids), strict=True)
        failures = [(id, result) for id, result in results if result.score is None or result.score < high]
        if failures:
            id, (number, info) = failures[0]
            cause = info["error"] if number is None else f"the reply {info['reply'][:80]!r} scores {number:g}"
            yield False, title, f"{len(failures)} of {len(ids)} do not score {high:g}, first {id}: {cause}"
        else:
            yield True, title, f"each scores {high:g} as a reply"
    if len(answers) >= MIN_CASES:
        means = {
            reply: fmean(
                low if result.score is None else result.score for result in score(reply, list(answers))
            )
            for reply in _list_constant_replies(answers)
        }
        best = max(means, key=means.__getitem__)
        passed = means[best] - low < MAX_CONSTANT_SCORE_FRACTION * (high - low)
        advice = "" if passed else "; balance the cases, or use a stricter scorer such as label"
        yield (
            passed,
            "no constant reply scores well",
            f"always replying {best[:80]!r} scores {means[best]:.3g}{advice}",
        )


def _list_constant_replies(answers: dict[str, list[str]]) -> list[str]:
    """Return the most common answer, a list of all repeated answers, and a reply without an answer."""
    common = Counter(
        answer for case_answers in answers.values() for answer in dict.fromkeys(case_answers)
    ).most_common(100)
    recurring = ", ".join(answer for answer, count in common if count > 1)
    modal_answer = common[0][0] if common else ""
    replies = filter(None, [modal_answer, recurring, "I do not know."])
    return list(dict.fromkeys(replies))
