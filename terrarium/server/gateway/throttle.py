"""The concurrency limit, backoff and retry timeout of one provider, shared by all runs."""

import asyncio
import random
from collections.abc import Hashable

from terrarium._util import active_time
from terrarium._util.semaphore import FairSemaphore
from terrarium.models.provider import ProviderError

FIRST_CONTACT_SECONDS = 15
"""The retry timeout before any call has succeeded, when a wrong address is more likely than an outage."""


class Throttle:
    """An AIMD limit that starts at `max_concurrency`, halves on a rate limit, and grows with each success."""

    def __init__(self, max_concurrency: int, outage_seconds: float) -> None:
        self.last_success: float | None = None
        self._semaphore = FairSemaphore(max_concurrency)
        self._max_concurrency = max_concurrency
        self._concurrency = float(max_concurrency)
        self._outage_seconds = outage_seconds
        self._last_decrease_time = 0.0
        self._paused_until = 0.0
        self._jitter = random.Random()

    @property
    def concurrency(self) -> int:
        return self._semaphore.slots

    async def acquire(self, owner: Hashable) -> None:
        while True:
            pause = self._paused_until - active_time.get_time()
            if pause > 0:
                await asyncio.sleep(pause)
                continue
            await self._semaphore.acquire(owner)
            if self._paused_until <= active_time.get_time():
                return
            self.release()

    def release(self) -> None:
        self._semaphore.release()

    def record_success(self) -> None:
        self.last_success = active_time.get_time()
        self._resize(self._concurrency + 0.25)

    def record_failure(self, error: ProviderError, send_time: float, attempt: int) -> float:
        """Record `error` for a call that still holds its slot, and return its retry delay in seconds."""
        backoff = min(0.5 * 2 ** min(attempt, 10), 30) * self._jitter.uniform(0.75, 1)
        # A floor, so that `Retry-After: 0` cannot make a busy loop.
        delay = backoff if error.retry_after is None else max(error.retry_after, backoff / 8)
        if error.kind == "busy":
            if send_time > self._last_decrease_time:  # Decrease only once per burst of rate-limit errors.
                self._last_decrease_time = active_time.get_time()
                self._resize(min(self._concurrency, self._semaphore.acquired_count) / 2)
            if error.retry_after and delay <= self._outage_seconds:
                self._paused_until = max(self._paused_until, active_time.get_time() + error.retry_after)
        return delay

    def get_retry_timeout(self, error: ProviderError) -> float:
        unreached = self.last_success is None and error.kind != "busy"
        return min(self._outage_seconds, FIRST_CONTACT_SECONDS) if unreached else self._outage_seconds

    def _resize(self, concurrency: float) -> None:
        self._concurrency = min(max(concurrency, 1), self._max_concurrency)
        self._semaphore.resize(int(self._concurrency))
