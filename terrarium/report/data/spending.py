"""Descriptions of a sweep's models, the bill per model, and uncounted spend."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from terrarium._util.formatting import format_amount, format_count, format_list
from terrarium.report.data.records import Records


def describe_models(records: Records) -> Iterator[str]:
    """Yield each model's name, with its role and reasoning effort."""
    for role, model in _get_models_by_role(records).items():
        effort = f" ({model['reasoning_effort']} effort)" if model.get("reasoning_effort") else ""
        prefix = "" if role == "model" else f"{role}: "
        yield f"{prefix}{model.get('name')}{effort}"


def describe_bill_by_model(records: Records) -> str:
    """Return a sentence with a leading space, or "" if the bill has only one part."""
    names = {role: f"{model.get('name')} ({role})" for role, model in _get_models_by_role(records).items()}
    usd, tokens = Counter[str | None](), Counter[str | None]()
    for role, dollars, used in (row for sweep in records.sweeps for row in sweep.spending.by_role):
        usd[role] += dollars  # type: ignore[assignment]
        tokens[role] += used
    billed = usd if records.currency == "usd" else tokens
    parts = [f"{name} {format_amount(records.currency, billed[role])}" for role, name in names.items()]
    if usd[None]:
        parts.append(f"reported by evaluators {format_amount('usd', usd[None])}")
    return f" The bill by model: {'; '.join(parts)}." if len(parts) > 1 else ""


def has_reported_spend(records: Records) -> bool:
    return any(role is None for sweep in records.sweeps for role, *_ in sweep.spending.by_role)


def describe_caveats(records: Records) -> Iterator[str]:
    spendings = [sweep.spending for sweep in records.sweeps]
    unknown_requests = dict.fromkeys(
        f"{caller} asked for {name}" for spending in spendings for caller, name in spending.unknown_models
    )
    if unknown_requests:
        default_model = records.get_setting("model").get("name")
        request_list = format_list(unknown_requests, 6)
        yield f"{default_model} answered in place of models that the sweep lacks: {request_list}."
    uncounted = [row for spending in spendings for row in spending.uncounted if row[0] in records.tasks.index]
    if uncounted:
        evaluations = format_count(sum(number for _, number in uncounted), "evaluation")
        yield (
            f"Spend that is not counted: on {format_list(dict(uncounted))}, {evaluations} used connections "
            'other than the gateway, and reported no info["usd"].'
        )


def _get_models_by_role(records: Records) -> dict[str, dict[str, Any]]:
    default = records.get_setting("model")
    return {"model": default, **(records.get_setting("models") or {})} if default else {}
