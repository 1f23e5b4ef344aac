"""Rescore a run's baseline and answer in interleaved pairs, outside the budget."""

import asyncio
import random
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from terrarium._util.hashing import derive_seed
from terrarium._util.scores import compute_mean, compute_score_floor
from terrarium.errors import Outage
from terrarium.ledger.events import read_evaluation_scores
from terrarium.ledger.runs import RunStatus
from terrarium.ledger.stages import Stage, read_stage_outcome
from terrarium.runner.compositions.node import gather_all
from terrarium.runner.execution.results import FINAL_RETRIES
from terrarium.runner.execution.run import Run
from terrarium.server.stage.refusals import Refusal
from terrarium.server.stage.state import StageRules
from terrarium.stats.improvement import Gain, GainRule, is_conclusive

MAX_CONCURRENT_PAIRS = 64
"""Bounds the queue, so that the second evaluation of a pair follows its first closely."""

Round = list[float | None]


@dataclass
class PairedScoring:
    """Each round is one scoring stage per candidate, so it resumes from the ledger like any other stage."""

    run: Run
    baseline: int
    answer: int
    on_new_round: Callable[[], None]

    async def compare(self, rule: GainRule) -> Gain:
        baseline_rounds, answer_rounds = list[Round](), list[Round]()
        for analysis in rule.analyses:
            while len(answer_rounds) < analysis.rounds:
                first, second = await self._score_round(len(answer_rounds))
                baseline_rounds.append(first)
                answer_rounds.append(second)
                baseline, answer = self._fill_failures(baseline_rounds, answer_rounds)
                if not (baseline and answer):
                    return Gain(
                        _compute_mean(baseline),
                        _compute_mean(answer),
                        rule.cases,
                        len(answer_rounds) * rule.cases,
                    )
            gain = rule.measure(baseline, answer, analysis)
            if is_conclusive(gain):
                break
        return gain

    def _fill_failures(
        self, baseline_rounds: list[Round], answer_rounds: list[Round]
    ) -> list[list[list[float]]]:
        """Return the baseline's and the answer's rounds, with failures replaced by the lowest score.

        The rounds are empty for a candidate that has no valid score.
        """
        baseline_scores = _list_valid_scores(baseline_rounds)
        answer_scores = _list_valid_scores(answer_rounds)
        floor = compute_score_floor([*baseline_scores, *answer_scores], self.run.task.low_anchor)
        return [
            _replace_failures(baseline_rounds, floor) if baseline_scores else [],
            _replace_failures(answer_rounds, floor) if answer_scores else [],
        ]

    async def _score_round(self, round_index: int) -> list[Round]:
        task, stages = self.run.task, self.run.stages
        sides = [*zip((self.baseline, self.answer), self._get_salts(round_index), strict=True)]
        scoring_stages = [
            await stages.score(task, candidate, task.final_ids, salt, max_examples=0)
            for candidate, salt in sides
        ]
        statuses = (read_stage_outcome(stages.store, stage.id).status for stage in scoring_stages)
        if all(status == RunStatus.UNFINISHED for status in statuses):
            self.on_new_round()
            await self._evaluate_interleaved(scoring_stages)
        rounds = []
        for candidate, salt in sides:
            stage = await stages.score(task, candidate, task.final_ids, salt, retries=FINAL_RETRIES)
            scores = {
                example: score for (_, example, _), score in read_evaluation_scores(stages.store, stage.id)
            }
            rounds.append([scores.get(example) for example in task.final_ids])
        return rounds

    def _get_salts(self, round_index: int) -> tuple[object, object]:
        """Return the baseline's and the answer's salt. Round 0 shares the stages of the final scoring."""
        name = self.run.name
        round_salt = ("pairs", *name, self.run.read_candidate(self.answer), round_index)
        if round_index:
            return round_salt, round_salt
        # Without a test split, the seed's existing scores were used to select the answer, so they are biased.
        baseline_salt = name.seed if self.run.task.test else round_salt
        return baseline_salt, name[:3]

    async def _evaluate_interleaved(self, scoring_stages: list[Stage]) -> None:
        stages, slots = self.run.stages, asyncio.Semaphore(MAX_CONCURRENT_PAIRS)
        rules = StageRules(stages.limits)
        with (
            stages.open_state(scoring_stages[0], rules) as first,
            stages.open_state(scoring_stages[1], rules) as second,
        ):
            sides = [
                (first, self.run.read_candidate(self.baseline)),
                (second, self.run.read_candidate(self.answer)),
            ]

            async def evaluate_pair(example: str) -> None:
                # A random order prevents drift in the machine's speed from favouring either candidate.
                order = random.Random(derive_seed(scoring_stages[1].seed, example)).sample(sides, 2)
                async with slots:
                    for state, candidate in order:
                        await stages.app.evaluations.evaluate(state, candidate, [example])

            try:
                with suppress(Refusal):
                    await gather_all(map(evaluate_pair, self.run.task.final_ids))
            finally:
                await gather_all(state.finish() for state in (first, second))
            if interruption := first.interruption or second.interruption:
                raise Outage(interruption)


def _list_valid_scores(rounds: list[Round]) -> list[float]:
    return [score for round_scores in rounds for score in round_scores if score is not None]


def _replace_failures(rounds: list[Round], failure_score: float) -> list[list[float]]:
    return [[failure_score if score is None else score for score in round_scores] for round_scores in rounds]


def _compute_mean(rounds: list[list[float]]) -> float | None:
    return compute_mean([score for round_scores in rounds for score in round_scores]) if rounds else None
