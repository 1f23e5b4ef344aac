"""Test the claim that a task is deterministic, once, before its first run. The ledger keeps the result."""

from dataclasses import replace

from terrarium.ledger.events import read_results
from terrarium.ledger.parity import read_determinism
from terrarium.ledger.runs import Database
from terrarium.runner.compositions.node import gather_all
from terrarium.runner.execution.stages import Stages
from terrarium.runner.planning.plan import Plan
from terrarium.runner.sweep.offline import open_offline_stages
from terrarium.runner.sweep.processes import Processes
from terrarium.task.external.evaluator import ExternalEvaluator
from terrarium.task.external.parity import is_noisy
from terrarium.task.spec import SlowToPrepare, TaskSpec

REPEATS = 3
MAX_EXAMPLES = 3


def apply_recorded_noise(plan: Plan, db: Database | None) -> list[str]:
    """Mark the tasks that an earlier launch found noisy. Return the names of those not yet measured."""
    recorded = read_determinism(db) if db else {}
    unmeasured_tasks = []
    for task in list(plan.tasks.values()):
        was_deterministic = recorded.get((task.name, task.version))
        if was_deterministic is None and _is_measurable(task):
            unmeasured_tasks.append(task.name)
        elif was_deterministic is False and task.deterministic:
            _mark_noisy(plan, task)
    return unmeasured_tasks


def _is_measurable(task: TaskSpec) -> bool:
    # An external task's trial has measured it, and an empty `main` always scores 0.
    is_checked_elsewhere = isinstance(task.evaluator, ExternalEvaluator | SlowToPrepare)
    may_spend = task.uses_model or task.may_use_model
    return task.deterministic and task.seed is not None and not (may_spend or is_checked_elsewhere)


def _mark_noisy(plan: Plan, task: TaskSpec) -> None:
    plan.tasks[task.name] = replace(task, deterministic=False)
    plan.notes.append(f"{task.name} is treated as noisy, because its seed's score did not repeat.")


async def measure_noise(plan: Plan, processes: Processes, task_names: list[str]) -> None:
    """Mark each of `task_names` as noisy if repeated scores of its seed differ."""
    tasks = [plan.tasks[name] for name in task_names]
    async with open_offline_stages(plan, processes) as stages:
        results = await gather_all(_has_noisy_seed(stages, task) for task in tasks)
    for task, has_noise in zip(tasks, results, strict=True):
        if has_noise:
            _mark_noisy(plan, task)


async def _has_noisy_seed(stages: Stages, task: TaskSpec) -> bool:
    assert task.seed is not None
    # A deterministic task's random seed depends only on the candidate, which would hide its noise.
    unseeded = replace(task, deterministic=False)
    seed, examples = stages.store.put(task.seed), task.selection_ids[:MAX_EXAMPLES]
    scorings = await gather_all(stages.score(unseeded, seed, examples, repeat) for repeat in range(REPEATS))
    results = [read_results(stages.store, scoring.id) for scoring in scorings]
    return any(
        is_noisy([result[example].score for result in results if result[example].score is not None])
        for example in examples
    )
