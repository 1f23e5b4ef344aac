"""A stage's requests in flight."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class WorkInFlight:
    """The asyncio tasks that serve one stage, which are awaited or cancelled when it ends."""

    def __init__(self) -> None:
        self.tasks: set[asyncio.Task[Any]] = set()
        self.paid: set[asyncio.Task[Any]] = set()
        """The subset of `tasks` that await a call that the provider will bill."""

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self._remove_task)
        return task

    def cancel(self, *, include_paid: bool = False) -> None:
        """Cancel the other tasks. Without `include_paid`, paid calls finish to preserve their replies."""
        exempt_tasks = set() if include_paid else self.paid
        for task in self.tasks - exempt_tasks - {asyncio.current_task()}:
            task.cancel()

    async def wait(self) -> None:
        while self.tasks:
            await asyncio.wait(self.tasks)

    def _remove_task(self, task: asyncio.Task[Any]) -> None:
        self.tasks.discard(task)
        if not task.cancelled():
            task.exception()  # Mark it retrieved: the client may be gone, and the ledger has the outcome.
