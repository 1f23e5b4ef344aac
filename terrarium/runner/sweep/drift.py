"""Detect changes of deterministic tasks that no hash covers, by scoring a recorded candidate again."""

import re
from collections.abc import Iterable

import orjson

from terrarium._util.difference import Difference
from terrarium._util.scores import is_equal_score
from terrarium.ledger.conditions import SCORE, Change, Key
from terrarium.ledger.events import read_results
from terrarium.ledger.file import has_ledger, open_for_reading
from terrarium.ledger.probes import Probe, has_inconsistent_scores, read_probe
from terrarium.runner.compositions.node import gather_all
from terrarium.runner.execution.stages import Stages
from terrarium.runner.planning.plan import Plan
from terrarium.runner.sweep.offline import open_offline_stages
from terrarium.runner.sweep.processes import Processes
from terrarium.task.result import EvalResult
from terrarium.task.spec import TaskSpec

CONFIRMATION_COUNT = 5
"""How many more times a different score must repeat exactly to count as a change, and not as noise."""
_TIMEOUT = re.compile(rb"time.limit|limit on time|timed.out|took longer|\bTLE\b", re.IGNORECASE)


def read_probes(plan: Plan, task_names: Iterable[str]) -> dict[str, Probe]:
    """Return a probe for each of `task_names` that is deterministic, and has a free recorded evaluation."""
    names = [name for name in task_names if plan.tasks[name].deterministic]
    if not (names and has_ledger(plan.output_directory)):
        return {}
    with open_for_reading(plan.output_directory) as db:
        return {name: probe for name in names if (probe := read_probe(db, name))}


async def detect_drift(plan: Plan, processes: Processes, probes: dict[str, Probe]) -> list[Change]:
    """Return a change for each task whose probe scores differently now. It writes to a temporary ledger."""
    async with open_offline_stages(plan, processes) as stages:
        changes = await gather_all(
            _detect_change(plan, stages, plan.tasks[name], probe) for name, probe in probes.items()
        )
    return list(filter(None, changes))


async def _detect_change(plan: Plan, stages: Stages, task: TaskSpec, probe: Probe) -> Change | None:
    if not task.deterministic:  # Preparing the evaluator may have shown that.
        return None
    candidate = stages.store.put(probe.candidate)

    async def score_examples(examples: list[str], attempt: int) -> dict[str, EvalResult]:
        stage = await stages.score(task, candidate, examples, attempt)
        return read_results(stages.store, stage.id)

    results = await score_examples(list(probe.results), 0)
    example = next(
        (id for id, recorded in probe.results.items() if _has_changed(recorded, results[id])), None
    )
    if example is None:
        return None
    with open_for_reading(plan.output_directory) as db:
        if has_inconsistent_scores(db, task.name):
            return None
    for attempt in range(1, 1 + CONFIRMATION_COUNT):
        repeated = await score_examples([example], attempt)
        if not is_equal_score(results[example].score, repeated[example].score):
            return None
    first, second = (_format_score(result) for result in (probe.results[example], results[example]))
    return Change(Key("tasks", task.name, SCORE), Difference(f"tasks.{task.name}.{SCORE}", first, second))


def _has_changed(recorded: EvalResult, current: EvalResult) -> bool:
    """Return whether the scores differ, unless the feedback differs in timeouts, which depend on the load."""
    recorded_timeouts, current_timeouts = (
        _TIMEOUT.findall(orjson.dumps(info)) for _, info in (recorded, current)
    )
    return recorded_timeouts == current_timeouts and not is_equal_score(recorded.score, current.score)


def _format_score(result: EvalResult) -> str:
    if result.score is None:
        first_line = str(result.info.get("error")).partition("\n")[0]
        return f"nothing ({first_line[:120]})"
    return f"{result.score:.10g}"
