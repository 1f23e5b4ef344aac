"""The provider's invoice for one launch, and its limits. docs/fairness.md has the rules."""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import StrEnum

from terrarium._util.formatting import format_amount, format_list
from terrarium.budget import Budget, Spend
from terrarium.server.stage.budget_tracker import BudgetTracker


class Overhead(StrEnum):
    """The causes of spend that is billed but charged to no run, as they appear in a message."""

    LOST = "calls that were lost"
    REPEATED = "replies that were cut off by a trial limit and requested again"
    REFUSED = "calls that the provider refused under its content policy"
    CACHE_MISS = "prompt-cache misses"
    SURCHARGE = "the provider's surcharges over the list price"


@dataclass(frozen=True)
class BillLimits:
    maximum: Budget = field(default_factory=Budget)
    """The maximum that the launch printed."""
    allowance: Budget = field(default_factory=Budget)
    """The limit on spend that is billed but charged to no run. `Overhead` lists the causes."""
    scoring_reserve: Spend = field(default_factory=Spend)
    """The part of `maximum` that is reserved for the final scoring of answers."""
    ends_search: bool = False
    """Whether reaching `maximum` ends a search instead of halting. That is unfair if runs are compared."""


class Bill(BudgetTracker):
    """A launch's bill. Unlike a run's charge, it includes discounts, lost calls and final scoring."""

    def __init__(self, previous_launches: Spend) -> None:
        super().__init__(Budget(), lambda: self.launch)
        self.previous_launches = previous_launches
        """The total bill of earlier launches in the same output directory."""
        self.launch = self.uncharged = self.scoring = Spend()
        self._overheads: defaultdict[Overhead, Spend] = defaultdict(Spend)
        self.limits = BillLimits()
        self.exhausted = False

    @property
    def total(self) -> Spend:
        return self.previous_launches.add(self.launch)

    def set_limits(self, limits: BillLimits) -> None:
        self.limits, self.budget = limits, limits.maximum

    def add(self, billed: Spend, charged: Spend, *, scoring: bool, cause: Overhead = Overhead.LOST) -> None:
        """Add `billed`. Its excess over `charged` uses the allowance, and is attributed to `cause`."""
        self.launch = self.launch.add(billed)
        excess = billed.compute_excess(charged)
        self.uncharged = self.uncharged.add(excess)
        self._overheads[cause] = self._overheads[cause].add(excess)
        if scoring:
            self.scoring = self.scoring.add(billed)

    def get_scoring_reserve(self, *, scoring: bool) -> Spend:
        return Spend() if scoring else self.limits.scoring_reserve.compute_excess(self.scoring)

    @property
    def allowance_spent(self) -> bool:
        return self.limits.allowance.find_exceeded_limit(self.uncharged) is not None

    def describe_spent_allowance(self) -> str:
        unit = "tokens" if self.limits.allowance.picousd is None else "usd"
        amounts = sorted((getattr(spend, unit), cause) for cause, spend in self._overheads.items())
        causes = [f"{cause} ({format_amount(unit, amount)})" for amount, cause in reversed(amounts) if amount]
        return (
            f"{format_list(causes, len(Overhead))} have used up this launch's allowance of "
            f"{self.limits.allowance}. The next launch gets a new one"
        )
