"""The candidates that a search has scored, with their feedback."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import inf
from statistics import fmean
from typing import Any

from terrarium._util.scores import select_best
from terrarium.client import Server, list_parents
from terrarium.contract import Candidate, Example, Task
from terrarium.errors import RequestRejected
from terrarium.toolkit.search.concurrency import together
from terrarium.toolkit.search.text import format_fields


@dataclass(frozen=True)
class Outcome:
    """The result of evaluating one candidate on one example, or on a task that has no examples."""

    score: float | None
    """None if it failed. The server's score for a failure is dropped, since it depends on timing."""
    info: dict[str, Any]
    example: Example | None = None

    @classmethod
    def from_result(cls, score: float, info: dict[str, Any], example: Example | None = None) -> "Outcome":
        return cls(None if info.get("failed") is True and "error" in info else score, info, example)

    @property
    def named_scores(self) -> dict[str, float]:
        scores = self.info.get("scores")
        score_items = scores.items() if isinstance(scores, dict) else ()
        return {name: score for name, score in score_items if isinstance(score, int | float)}

    @property
    def text(self) -> str:
        """The example, the score and the feedback, for a prompt."""
        fields = {} if self.example is None else {f"example {self.example.id}": dict(self.example)}
        return (
            format_fields(fields | {"score": format_score(self.score)})
            + f"\n{format_fields(self.info)}".rstrip()
        )


@dataclass
class Attempt:
    """A candidate that was scored on the whole selection set."""

    number: int
    candidate: Candidate
    note: str = ""
    scores: list[float | None] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    """Its latest result on each example of the selection set."""
    feedback: list[str] = field(default_factory=list)
    """The feedback for a prompt, in ascending order of score. It never includes a validation example."""

    @property
    def score(self) -> float | None:
        """The mean of its valid scores, or None if it has none."""
        valid = [score for score in self.scores if score is not None]
        return fmean(valid) if valid else None


def format_score(score: float | None) -> str:
    return "failed" if score is None else f"{score:.10g}"


def evaluate_examples(
    server: Server,
    candidate: Candidate,
    examples: Sequence[Example | None],
    parents: Iterable[Candidate | None] = (),
    workers: int = 32,
) -> list[Outcome]:
    """Score one candidate on each example, concurrently. The example None means the whole selection set."""
    lineage = [parent for parent in list_parents(parents) if parent is not None and parent != candidate]

    def evaluate_example(id: str | None) -> tuple[float, dict[str, Any]]:
        try:
            return server.evaluate(candidate, id, parents=lineage)
        except RequestRejected as error:
            return 0, {"failed": True, "error": str(error)}

    results = together(
        evaluate_example, [None if example is None else example.id for example in examples], workers
    )
    return [Outcome.from_result(*result, example) for result, example in zip(results, examples, strict=True)]


def _find_leaders(attempts: Iterable[Attempt]) -> dict[str, tuple[float, Attempt]]:
    """Return the best score and attempt by label. On a tie, the first of `attempts` wins."""
    leaders: dict[str, tuple[float, Attempt]] = {}
    for attempt in attempts:
        for outcome in attempt.outcomes:
            example = "overall" if outcome.example is None else outcome.example.id
            labelled_scores = ((f"{example}: {name}", score) for name, score in outcome.named_scores.items())
            for label, score in [(example, outcome.score), *labelled_scores]:
                if score is not None and score > leaders.get(label, (-inf,))[0]:
                    leaders[label] = score, attempt
    return leaders


class History:
    """An engine's search history: it scores candidates on the selection set and records the attempts.

    It also selects the feedback for prompts, so that validation examples stay hidden. `seed` seeds the
    sampling of training minibatches, whose size is `minibatch`. It is not thread-safe.
    """

    def __init__(self, task: Task, server: Server, seed: int = 0, minibatch: int = 3) -> None:
        self.task = task
        self.server = server
        self.attempts: list[Attempt] = []
        self.holds_out = bool(task.train_set and task.val_set)
        """Whether the selection set is kept out of prompts."""
        self._by_content: dict[str, Attempt] = {}
        self._random = random.Random(seed)
        self._minibatch = minibatch
        self._unscored_start: Candidate | None = None

    def start(self) -> None:
        """Score the starting candidate: now if that is free, else once a proposal has been judged."""
        self._unscored_start = self.task.seed_candidate
        if self.task.deterministic:
            self._score_start()

    def evaluate(
        self, candidate: Candidate, parents: Iterable[Candidate | None] = (), note: str = ""
    ) -> Attempt:
        """Score a candidate on the whole selection set. A repeat adds to its first attempt."""
        (outcome,) = evaluate_examples(self.server, candidate, [None], parents)
        attempt = self.find(candidate)
        if attempt is None:
            attempt = self._by_content[repr(candidate)] = Attempt(len(self.attempts), candidate, note)
            self.attempts.append(attempt)
        attempt.outcomes = self._split_by_example(outcome)
        attempt.scores.append(outcome.score)
        if not self.holds_out:
            self._set_feedback(attempt, attempt.outcomes)
        self._score_start()
        return attempt

    def study(self, attempt: Attempt) -> list[str]:
        """Return an attempt's feedback. With a validation set, that takes a new training minibatch."""
        if self.holds_out:
            train = self.task.train_set
            batch = self._random.sample(train, min(self._minibatch, len(train)))
            self._set_feedback(attempt, evaluate_examples(self.server, attempt.candidate, batch))
        return attempt.feedback

    def lead(self) -> tuple[Candidate | None, list[str]]:
        """Return the best candidate with its feedback, or the starting candidate if nothing is scored yet."""
        best = self.best
        return (best.candidate, self.study(best)) if best else (self.task.seed_candidate, [])

    def snapshot(self) -> "History":
        """Return a copy to which later attempts are not added."""
        copy = History(self.task, self.server)
        copy.attempts, copy._by_content = list(self.attempts), dict(self._by_content)
        return copy

    def find(self, candidate: Candidate | None) -> Attempt | None:
        return self._by_content.get(repr(candidate))

    @property
    def best(self) -> Attempt | None:
        """The earliest of the highest-scoring attempts; the latest attempt if all have failed."""
        index = select_best({index: attempt.score for index, attempt in enumerate(self.attempts)})
        return self.attempts[-1 if index is None else index] if self.attempts else None

    @property
    def frontier(self) -> list[Attempt]:
        """The best attempt, then each that leads on some example or named score."""
        valid = [attempt for attempt in self.attempts if attempt.score is not None]
        ranked = sorted(valid, key=lambda attempt: -(attempt.score or 0))
        numbers = {attempt.number for _, attempt in _find_leaders(ranked).values()}
        return ranked[:1] + [attempt for attempt in ranked[1:] if attempt.number in numbers]

    @property
    def leaders(self) -> dict[str, tuple[float, Attempt]]:
        """The top score on each example and named score, with the first attempt that reached it."""
        return _find_leaders(self.attempts)

    def _score_start(self) -> None:
        start, self._unscored_start = self._unscored_start, None
        if start is not None and self.find(start) is None:
            self.evaluate(start, note="the starting candidate")

    def _split_by_example(self, outcome: Outcome) -> list[Outcome]:
        examples = {example.id: example for example in self.task.selection_set}
        if not examples or "examples" not in outcome.info:
            return [outcome]
        return [
            Outcome.from_result(row["score"], row["info"], examples[row["id"]])
            for row in outcome.info["examples"]
        ]

    def _set_feedback(self, attempt: Attempt, outcomes: list[Outcome]) -> None:
        ascending_outcomes = sorted(outcomes, key=lambda outcome: (outcome.score is not None, outcome.score))
        attempt.feedback = [outcome.text for outcome in ascending_outcomes]
        if self.task.selection_set:
            attempt.feedback.insert(0, f"overall score: {format_score(attempt.score)}")
