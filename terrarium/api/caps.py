"""Combine the ways of giving a cap to an `optimize_*` function, so that all of them bind."""

from functools import reduce
from typing import Any

from terrarium._util.validation import validate_model
from terrarium.budget import Budget
from terrarium.config.schema import Amount, BudgetConfig, Config, Count, Section
from terrarium.errors import UsageError
from terrarium.models.roles import Models
from terrarium.runner.planning.plan import resolve_budget
from terrarium.task.spec import TaskSpec


class _Caps(Section):
    max_evals: Count | None
    max_token_cost: Amount | None


def build_budget(max_evals: int | None, max_token_cost: float | None) -> Budget:
    """Return the budget of these caps. An error names the parameter, and not its key in `budget`."""
    caps = validate_model(_Caps, {"max_evals": max_evals, "max_token_cost": max_token_cost})
    return BudgetConfig(usd=caps.max_token_cost, evals=caps.max_evals).get_largest()


def combine_caps(
    settings: Config, total: Budget, caps: list[Budget], task: TaskSpec, notes: list[str]
) -> tuple[Budget, list[Budget]]:
    """Return the run's budget, which is the lowest limit given in each unit, and the caps of each config."""
    total = total.take_lower_limits(settings.budget.get_largest())
    if total == Budget():
        models = Models.resolve(settings.model, settings.models)
        caps = [resolve_budget(cap, models, [task], notes) for cap in caps]
    return total.take_lower_limits(reduce(Budget.add, caps)), caps


def check_shared_caps(caps: list[Budget]) -> None:
    """Reject a cap that only some configs set: engines that share one budget have only the caps' sum."""
    for name, unit in (("max_evals", "evals"), ("max_token_cost", "usd")):
        values = [cap.to_public()[unit] for cap in caps]
        if None in values and any(values):
            raise UsageError(
                f"the configs have {name}={values}, but their engines share one budget: set it in every "
                f"config, or only as optimize_adaptive_sequential({name}=...)"
            )


def convert_plateau_evals(options: dict[str, Any], budget: Budget) -> dict[str, Any]:
    """Return `options` with `plateau_evals` replaced by the number of slices of `budget` that it implies."""
    options = dict(options)
    plateau_evals = options.pop("plateau_evals", None)
    if plateau_evals is None:
        return options
    if not (budget.evals and 0 < plateau_evals <= budget.evals):
        raise UsageError(
            f"plateau_evals={plateau_evals} is invalid: expected a positive number no larger than "
            f"max_evals ({budget.evals or 'not set'})"
        )
    return options | {"slices": budget.evals // plateau_evals}
