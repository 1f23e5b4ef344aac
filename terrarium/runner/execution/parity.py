"""Compare a run's answer with the original evaluator of its task."""

from terrarium.ledger.events import read_results
from terrarium.runner.execution.run import Run


async def find_parity_difference(run: Run, answer: int | None) -> str | None:
    """Describe how the original evaluator's score of `answer` differs from ours, if it does."""
    examples = run.task.list_ids("parity")
    if not (answer and examples):
        return None
    stage = await run.stages.score(run.task, answer, examples, None)  # Runs with one answer share it.
    for score, info in read_results(run.stages.store, stage.id).values():
        if not score:
            return str(info.get("difference") or f"nothing, since {info.get('error')}")
    return None
