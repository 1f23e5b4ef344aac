"""Score candidates on a temporary server without reusing results, for `judge` and `check task`."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from terrarium.config.schema import Config
from terrarium.contract import Candidate
from terrarium.ledger.events import read_results
from terrarium.runner.compositions.node import gather_all
from terrarium.runner.execution.results import compute_final_score
from terrarium.runner.planning.plan import make_plan
from terrarium.runner.planning.preflight import check_price
from terrarium.runner.sweep.background import BackgroundLoop
from terrarium.runner.sweep.startup import open_stages
from terrarium.server.gateway.bill import BillLimits
from terrarium.task.result import EvalResult
from terrarium.task.spec import TaskSpec


class CandidateScore(NamedTuple):
    score: float | None
    """The aggregate score, computed as for a run's answer."""
    results: list[EvalResult]
    """One result per example."""


Scorer = Callable[[TaskSpec, Sequence[Candidate], list[str]], list[CandidateScore]]


@contextmanager
def open_scorer(config: Config, tasks: list[TaskSpec]) -> Iterator[Scorer]:
    """Yield `score(task, candidates, example_ids)`.

    `budget.usd`, `budget.tokens` and `max_bill_usd` each cap what all evaluators spend together.
    """
    budget = config.budget.get_largest()
    usd_caps = filter(None, [config.max_bill_usd, budget.to_public()["usd"]])
    with (
        tempfile.TemporaryDirectory(prefix="terrarium-") as temporary_directory,
        BackgroundLoop() as background,
    ):
        changes = {"out": Path(temporary_directory), "max_bill_usd": min(usd_caps, default=None)}
        plan = make_plan(config.model_copy(update=changes), tasks, [])
        if plan.config.max_bill_usd:
            check_price(plan)
        salts = count()

        async def score_candidate(
            task: TaskSpec, candidate: Candidate, examples: list[str]
        ) -> CandidateScore:
            store = stages.store
            stage = await stages.score(task, store.put(candidate), examples, next(salts))
            results = read_results(store, stage.id)
            return CandidateScore(
                compute_final_score(store, stage), [results[example] for example in examples]
            )

        def handle_interrupt() -> bool:
            stages.app.halt("it was interrupted")
            stages.app.cancel_paid_calls()
            return True

        def score_candidates(
            task: TaskSpec, candidates: Sequence[Candidate], examples: list[str]
        ) -> list[CandidateScore]:
            return background.wait(
                gather_all(score_candidate(task, candidate, examples) for candidate in candidates),
                handle_interrupt,
            )

        with background.enter_context(open_stages(plan)) as stages:
            bill = stages.app.bill
            bill.set_limits(BillLimits(bill.budget._replace(tokens=budget.tokens)))
            yield score_candidates
