"""Schedule a plan's runs: all at once, or block by block under the stopping rule."""

from collections.abc import Container
from typing import TYPE_CHECKING

from terrarium.ledger.runs import Database, RunName, read_anchored_scores, scale_and_clip
from terrarium.runner.planning.plan import Plan

if TYPE_CHECKING:
    from terrarium.stats.design import SequentialState


def read_scaled_scores(db: Database) -> dict[RunName, float]:
    """Return each finished run's score on the 0-100 scale, clipped to `CLIP`, if its task has anchors."""
    return {name: scale_and_clip(*values) for name, values in read_anchored_scores(db).items()}


def schedule_runs(
    plan: Plan, db: Database | None, finished: Container[RunName]
) -> "tuple[list[RunName], SequentialState | None]":
    """Return the scheduled runs, finished or not, and the state of an `until=decided` sweep."""
    if not plan.design:
        return list(plan.runs), None
    scores = read_scaled_scores(db) if db else {}
    sequential_state = plan.design.compute_state(
        plan.stored_scores
        | {
            name[:3]: score
            for name, score in scores.items()
            if name.budget == plan.largest_budget_label and name in finished
        }
    )
    planned_runs = [
        name for name in sequential_state.runs if name[0] in plan.tasks and name[1] in plan.optimizers
    ]
    return [RunName(*name, budget) for name in planned_runs for budget in plan.budgets], sequential_state
