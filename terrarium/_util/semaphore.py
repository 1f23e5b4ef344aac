"""A semaphore that is fair among the owners of its waiters."""

import asyncio
from collections import deque
from collections.abc import Hashable


class FairSemaphore:
    """A semaphore that serves waiting owners round-robin, so that no owner can starve another."""

    def __init__(self, slots: int) -> None:
        self.slots = slots
        self.acquired_count = 0
        self._queues: dict[Hashable, deque[asyncio.Future[None]]] = {}

    async def acquire(self, owner: Hashable) -> None:
        if self.acquired_count < self.slots and not self._queues:
            self.acquired_count += 1
            return
        waiter = asyncio.get_running_loop().create_future()
        self._queues.setdefault(owner, deque()).append(waiter)
        try:
            await waiter
        except asyncio.CancelledError:
            if not waiter.cancelled():
                self.release()
            raise

    def release(self) -> None:
        self.acquired_count -= 1
        self.resize(self.slots)

    def resize(self, slots: int) -> None:
        self.slots = slots
        while self._queues and self.acquired_count < slots:
            owner = next(iter(self._queues))
            queue = self._queues.pop(owner)
            waiter = queue.popleft()
            if queue:
                self._queues[owner] = queue
            if not waiter.cancelled():
                self.acquired_count += 1
                waiter.set_result(None)
