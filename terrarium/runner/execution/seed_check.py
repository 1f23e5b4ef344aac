"""Score a task's seed before its search, and name the examples on which it fails."""

from terrarium._util.formatting import format_list, truncate_text
from terrarium.ledger.events import read_failures
from terrarium.runner.execution.run import Run


async def check_seed(run: Run) -> None:
    if not run.seed_candidate:
        return
    task = run.task
    scoring = await run.score_start(run.seed_candidate, task.selection_ids)
    errors = read_failures(run.stages.store, scoring.id)
    failed_ids = [id for id in task.selection_ids if id in errors]
    if not failed_ids:
        return
    cause = truncate_text(errors[failed_ids[0]].partition("\n")[0], 300)
    if len(failed_ids) == len(task.selection_ids):
        warning = f"The seed of {task.name} has no score: {cause}"
    else:
        warning = (
            f"The seed of {task.name} fails on {format_list(failed_ids, 8)}. A failed example scores as the "
            f"worst valid one. {failed_ids[0]}: {cause}"
        )
    run.stages.app.warnings[task.name] = warning
