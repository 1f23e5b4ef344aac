"""An evaluator's spend outside the gateway: reported in `info["usd"]`, or else flagged as uncounted."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from terrarium.budget import Spend, to_picousd
from terrarium.errors import Outage
from terrarium.ledger.spending import add_reported_spend
from terrarium.ledger.store import Store
from terrarium.server.gateway.bill import Bill
from terrarium.server.stage.state import StageState
from terrarium.task.result import EvalResult, UncountedResult, make_failure

MAX_USD = 10**5
"""The maximum cost of one evaluation. The ledger's sums of picodollars must fit in 64 bits."""


@dataclass
class ExternalSpend:
    """Charges and bills reported spend. It is known only after the evaluation, so it cannot be reserved."""

    store: Store
    bill: Bill
    halt: Callable[[str], None]
    warn: Callable[[str, str], object]
    _reporting_tasks: set[str] = field(default_factory=set)
    """The tasks whose evaluator has reported spend in this launch."""

    def admit(self, state: StageState) -> None:
        """Check the limits as an evaluation is dequeued, so that only running evaluations can exceed them."""
        if state.stage.task.name not in self._reporting_tasks:
            return
        if state.find_exceeded_limit() == "usd":
            state.reject("usd")
        scoring = state.stage.kind == "scoring"
        committed = self.bill.launch.add(self.bill.get_scoring_reserve(scoring=scoring))
        if self.bill.budget.find_exceeded_limit(committed):
            if self.bill.limits.ends_search and not scoring:
                state.reject("bill")
            self.bill.exhausted = True
            reason = f"what evaluators report has used up this launch's maximum of {self.bill.budget}"
            self.halt(reason)
            raise Outage(reason)

    def record(
        self, state: StageState, evaluation: bytes, result: EvalResult, *, charged: bool
    ) -> tuple[EvalResult, bool]:
        """Record `result.info["usd"]`. Return the result (a failure if invalid) and whether it had a cost.

        An evaluation interrupted by an outage will be repeated, so it is billed but not `charged`.
        """
        task, reported = state.stage.task.name, result.info.get("usd")
        if isinstance(result, UncountedResult):
            self.warn(
                f"uncounted {task}",
                f"The evaluator of {task} opens connections of its own, and reports no spend. What it spends "
                'there is not counted in any budget, bill or maximum. Return it as info["usd"], or 0 if '
                "it is free.",
            )
        if reported is None:
            return result, False
        picousd = _parse_picousd(reported)
        if picousd is None:
            reason = f'info["usd"] is what the evaluation cost, from 0 to {MAX_USD}, not {reported!r:.80}'
            return make_failure(reason, result.info), False
        if picousd:
            self._reporting_tasks.add(task)
            self.warn(
                f"reported {task}",
                f'The evaluator of {task} reports its own spend in info["usd"]. That is known only '
                "afterwards, so a budget and the maximum can be passed by the evaluations in flight.",
            )
            outcome = {"state": "done", "charge": picousd} if charged else {"state": "repeated"}
            add_reported_spend(
                self.store, state.stage.id, evaluation, picousd, state.advance_step() | outcome
            )
            if charged:
                state.progress.charge(Spend.from_call("evaluator", picousd, 0))
            self.bill.add(Spend(picousd), Spend(picousd * charged), scoring=state.stage.kind == "scoring")
        return result, picousd > 0


def _parse_picousd(reported: object) -> int | None:
    try:
        usd = float(str(reported))  # A `Decimal` arrives as text.
    except ValueError:
        usd = math.nan
    return to_picousd(usd) if 0 <= usd <= MAX_USD else None
