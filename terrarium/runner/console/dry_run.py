"""Run the start-up checks of a real launch without spending or writing to the output directory."""

import tempfile
from collections.abc import Iterator
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from terrarium._util.formatting import format_list
from terrarium.errors import UsageError
from terrarium.models.config import get_api_key
from terrarium.models.connect import import_provider
from terrarium.models.roles import rewrite_for_role
from terrarium.runner.planning.output_directory import check_writable, is_locked
from terrarium.runner.planning.plan import Plan
from terrarium.runner.sweep.background import BackgroundLoop
from terrarium.runner.sweep.processes import Processes
from terrarium.server.gateway.lazy_provider import LazyProvider
from terrarium.task.external.evaluator import ExternalEvaluator
from terrarium.task.spec import SlowToPrepare


def validate_dry_run(plan: Plan) -> list[str]:
    """Raise `UsageError` where a real launch would. Return warnings on skipped checks and other refusals."""
    check_writable(plan.output_directory)
    keys, refusals, on_cluster = [], [], bool(plan.config.cluster)
    for model in plan.models:
        try:
            keys.append(get_api_key(model.config))
        except UsageError as error:  # A cost estimate must be available without an API key.
            refusals.append(rewrite_for_role(model.role, str(error)))
    checked_tasks = {
        name: task
        for name, task in plan.tasks.items()
        if not (on_cluster or task.requirements or isinstance(task.evaluator, ExternalEvaluator))
    }
    config = plan.config.model_copy(update={"cluster": None, "sandbox": "auto"} if on_cluster else {})
    # Opening the embedded model would download it.
    models = [] if refusals else [model for model in plan.models if not model.config.embedded]

    async def start_processes(trial_plan: Plan) -> None:
        async with AsyncExitStack() as stack:
            processes = Processes(trial_plan, keys, stack, runs_engines=False)
            for model in models:
                import_provider(model.config)
            await processes.prepare(checks_shell=not on_cluster)
            for model in models:
                await LazyProvider(model, stack).open()

    # The directory identifies the owner of containers, so a temporary one protects those of a running sweep.
    with (
        tempfile.TemporaryDirectory(prefix="terrarium-") as temporary_directory,
        BackgroundLoop() as background,
    ):
        trial_plan = replace(
            plan, output_directory=Path(temporary_directory), tasks=checked_tasks, config=config
        )
        background.wait(start_processes(trial_plan))
    if is_locked(plan.output_directory):
        refusals.append(f"another sweep is running in {plan.output_directory}")
    unchecked_tasks = [name for name in plan.tasks if name not in checked_tasks]
    warnings = list(_format_warnings(refusals, unchecked_tasks, on_cluster))
    if any(isinstance(task.evaluator, SlowToPrepare) for task in checked_tasks.values()):
        warnings.insert(
            0, "Not checked: that the checkers compile. A real start builds each before it spends."
        )
    return warnings


def _format_warnings(refusals: list[str], unchecked_tasks: list[str], on_cluster: bool) -> Iterator[str]:
    if on_cluster:
        yield "Not checked: the cluster, and the sandbox and evaluators on it."
    elif unchecked_tasks:
        names = format_list(unchecked_tasks)
        yield f"Not checked: the evaluators of {names}, for which a real start installs packages."
    for refusal in refusals:
        yield f"A real start would be refused for now: {refusal}."
