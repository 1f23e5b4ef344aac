"""Cost reservations against one `Budget`."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from terrarium.budget import Budget, Spend


class BudgetTracker:
    """Enforces `budget` for concurrent calls: each reserves its maximum cost until its cost is known."""

    def __init__(self, budget: Budget, get_spend: Callable[[], Spend]) -> None:
        self.budget, self.get_spend = budget, get_spend
        self.reserved = Spend()
        self.released = asyncio.Event()
        """Wakes its waiters whenever a reservation ends."""

    def find_exceeded_limit(self, cost: Spend) -> str | None:
        """Return the limit that the spend, the reservations and `cost` together exceed, or None."""
        return self.budget.find_exceeded_limit(self.get_spend().add(self.reserved).add(cost))

    @contextmanager
    def reserve(self, cost: Spend) -> Iterator[None]:
        self.reserved = self.reserved.add(cost)
        try:
            yield
        finally:
            self.reserved = self.reserved.subtract(cost)
            self.released.set()
            self.released.clear()
