"""Oversubscription of cores for I/O-bound evaluations, such as those that call a web service."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

MAX_OVERSUBSCRIPTION = 32
MAX_CPU_FRACTION = 0.25
SMOOTHING_FACTOR = 0.3


@dataclass
class AdaptiveConcurrency:
    """Tracks the CPU fraction of a task's evaluations, and releases their slots if they are I/O-bound."""

    was_oversubscribed: bool = False
    timeout_count: int = 0
    """Timeouts that oversubscription may have caused. While it is positive, evaluations keep their slots."""
    _without_slot: int = 0
    _cpu_fraction: float | None = None
    _with_slot: list[Callable[[], None]] = field(default_factory=list)

    def record_cpu_fraction(self, cpu_fraction: float) -> None:
        previous = cpu_fraction if self._cpu_fraction is None else self._cpu_fraction
        self._cpu_fraction = previous + SMOOTHING_FACTOR * (cpu_fraction - previous)

    @contextmanager
    def track_evaluation(self, release_slot: Callable[[], None]) -> Iterator[None]:
        self._with_slot.append(release_slot)
        self._release_slots()
        try:
            yield
        finally:
            if release_slot in self._with_slot:
                self._with_slot.remove(release_slot)
            else:
                self._without_slot -= 1
            self._release_slots()

    async def wait_until_drained(self) -> None:
        while self._without_slot:
            await asyncio.sleep(0.05)

    def _release_slots(self) -> None:
        is_io_bound = self._cpu_fraction is not None and self._cpu_fraction < MAX_CPU_FRACTION
        if is_io_bound and not self.timeout_count:
            while self._with_slot and self._without_slot < MAX_OVERSUBSCRIPTION:
                self._without_slot += 1
                release_slot = self._with_slot.pop(0)
                release_slot()
        self.was_oversubscribed |= self._without_slot > 1
