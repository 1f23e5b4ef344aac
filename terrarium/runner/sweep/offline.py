"""Score candidates before a launch is registered, on a temporary ledger and with no model."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

from terrarium.ledger.store import Store
from terrarium.models.provider import CONTENT_POLICY, Completion, Json, OnChunk, ProviderError
from terrarium.runner.execution.stages import Stages
from terrarium.runner.planning.plan import Plan
from terrarium.runner.sweep.processes import Processes


class _OfflineProvider:
    """Gives every call an empty reply, so that a probe cannot spend."""

    async def complete(
        self, request: Json, max_tokens: int, seed: int, on_chunk: OnChunk = None
    ) -> Completion:
        raise ProviderError("rejected", "no model is available while a task is checked", code=CONTENT_POLICY)

    async def count_tokens(self, request: Json) -> None:
        return None


@asynccontextmanager
async def open_offline_stages(
    plan: Plan, processes: Processes, stages_class: type[Stages] = Stages
) -> AsyncIterator[Stages]:
    from terrarium.server.app import App, Metering  # Deferred: it is slow to import.

    with (
        tempfile.TemporaryDirectory(prefix="terrarium-") as temporary_directory,
        closing(Store(Path(temporary_directory))) as store,
        processes.listener.dup() as listener,
    ):
        providers = {model.role: _OfflineProvider() for model in plan.models}
        app = App(store, processes.judge, Metering(plan.models, providers, 0), 0)
        async with app.listen(listener):
            yield stages_class(
                app, processes.engines, plan.model, plan.limits, plan.concurrency, lambda: None
            )
