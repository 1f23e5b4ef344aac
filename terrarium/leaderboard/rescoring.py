"""Score submitted answers again, on a server that has no model and so cannot spend."""

import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from terrarium._util.scores import is_equal_score
from terrarium.contract import Candidate
from terrarium.ledger.stages import Stage
from terrarium.runner.compositions.node import gather_all
from terrarium.runner.execution.results import FINAL_RETRIES, compute_final_score
from terrarium.runner.execution.stages import Stages
from terrarium.runner.planning.plan import Plan
from terrarium.runner.sweep.background import BackgroundLoop
from terrarium.runner.sweep.offline import open_offline_stages
from terrarium.runner.sweep.processes import Processes
from terrarium.runner.sweep.startup import start_processes
from terrarium.submissions.leaderboard import Leaderboard
from terrarium.submissions.schema import Conditions, RunRecord
from terrarium.task.spec import TaskSpec

T = TypeVar("T")
MIN_NOISY_SAMPLES, MAX_NOISY_SAMPLES = 3, 30
CONCURRENT_RUNS = 32


def format_score(score: float | None) -> str:
    return "nothing" if score is None else f"{score:.10g}"


def is_free_to_score(task: TaskSpec, conditions: Conditions) -> bool:
    return conditions.tasks[task.name].scoring == "local" and not task.uses_scorers


async def map_concurrently(function: Callable[[T], Awaitable[None]], items: Iterable[T], limit: int) -> None:
    """Await `function` for each of `items`, at most `limit` at a time."""
    iterator = iter(items)

    async def run_worker() -> None:
        for item in iterator:
            await function(item)

    await gather_all(run_worker() for _ in range(limit))


@asynccontextmanager
async def start_judge(plan: Plan) -> AsyncIterator[tuple[Plan, Processes]]:
    """Start the evaluators of `plan` with no engine. Yield them, and the plan that they were started for."""
    async with AsyncExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="terrarium-")))
        # Invalid answers are a finding, and no sign of a broken evaluator.
        limits = plan.limits.model_copy(update={"same_failures": 10**9})
        changes = {"engines": {}, "optimizers": {}, "tasks": dict(plan.tasks), "limits": limits}
        judge_plan = replace(plan, output_directory=directory, **changes)  # type: ignore[arg-type]
        processes = start_processes(judge_plan, opens_models=False, checks_shell=False)
        yield judge_plan, await stack.enter_async_context(processes)


@dataclass(frozen=True)
class Rescorer:
    stages: Stages

    async def find_problem(
        self, task: TaskSpec, optimizer: str, run: RunRecord, answer: Candidate | None
    ) -> str | None:
        """Describe how the scores of `run` differ from those that its answer and the seed get here."""
        await self.stages.app.judge.prepare_deferred(task, lambda number, count: None)
        start_salt, answer_salt = run.seed, (task.name, optimizer, run.seed)  # Those of the sweep.
        start = await self._score(task, task.seed, start_salt, 0)
        for subject, candidate, claimed, salt in (
            ("its answer", answer, run.score, answer_salt),
            ("the seed", task.seed, run.start_score, start_salt),
        ):
            is_answer = salt is answer_salt
            samples: list[float | None] = []
            while not _is_consistent(claimed, samples):
                # A time limit can make one answer noisy on a deterministic task.
                is_noisy = not task.deterministic or len(set(samples)) > 1
                if len(samples) == (MAX_NOISY_SAMPLES if is_noisy else MIN_NOISY_SAMPLES):
                    return f"{run.label}: {subject} scores {_describe(samples)}, not {format_score(claimed)}"
                retries = FINAL_RETRIES if is_answer and run.selection_score is not None else 0
                stage = await self._score(task, candidate, salt, len(samples), retries)
                score = compute_final_score(self.stages.store, stage, start if is_answer else None)
                samples.append(task.low_anchor if score is None and is_answer else score)
        return None

    async def _score(
        self, task: TaskSpec, candidate: Candidate | None, salt: object, attempt: int, retries: int = 0
    ) -> Stage | None:
        if candidate is None:
            return None
        document = self.stages.store.put(candidate)
        shared_salt = None if task.deterministic else salt  # Runs with one answer share its scoring.
        attempt_salt = (shared_salt, attempt) if attempt else shared_salt
        return await self.stages.score(task, document, task.final_ids, attempt_salt, retries=retries)


def _is_consistent(claimed: float | None, samples: list[float | None]) -> bool:
    """Return whether `claimed` is one of `samples`, or no further from their range than its width."""
    if any(is_equal_score(claimed, sample) for sample in samples):
        return True
    scores = [sample for sample in samples if sample is not None]
    if claimed is None or len(scores) < MIN_NOISY_SAMPLES:
        return False
    width = max(scores) - min(scores)
    return min(scores) - width <= claimed <= max(scores) + width


def _describe(samples: list[float | None]) -> str:
    scores = sorted({sample for sample in samples if sample is not None})
    if len(scores) < 2:
        return format_score(scores[0] if scores else None)
    return f"{format_score(scores[0])} to {format_score(scores[-1])} in {len(samples)} evaluations"


def find_drift(plan: Plan, leaderboard: Leaderboard) -> str | None:
    """Score one stored answer again on each task that is free to score. Describe the first difference."""
    probes: dict[str, tuple[str, RunRecord, Candidate | None]] = {}
    # The oldest submissions are the publisher's. A score of 0 is also what a broken evaluator gives.
    for entry in leaderboard.entries.values():
        runs = [run for run in entry.runs if run.task not in probes or not probes[run.task][1].score]
        answers = entry.parse_answers() if runs else {}
        for run in runs:
            if run.task not in probes or (run.score and not probes[run.task][1].score):
                probes[run.task] = (entry.submission.optimizer, run, answers.get((run.task, run.seed)))
    names = [name for name in plan.run_tasks if is_free_to_score(plan.tasks[name], leaderboard.conditions)]
    problems: list[str] = []

    async def check_tasks() -> None:
        async with (
            start_judge(plan) as (judge_plan, processes),
            open_offline_stages(judge_plan, processes) as stages,
        ):

            async def check_task(name: str) -> None:
                if name in probes and not problems:
                    problem = await Rescorer(stages).find_problem(judge_plan.tasks[name], *probes[name])
                    problems.extend(filter(None, [problem]))

            await map_concurrently(check_task, names, CONCURRENT_RUNS)

    if names:
        with BackgroundLoop() as background:
            background.wait(check_tasks())
    return min(problems, default=None)
