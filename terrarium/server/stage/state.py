"""The state of a running stage, and the admission rules for its requests."""

import asyncio
from collections import defaultdict
from collections.abc import Coroutine, Hashable
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from terrarium._util import active_time
from terrarium.config.stage_limits import StageLimits
from terrarium.contract import Candidate
from terrarium.errors import Outage
from terrarium.ledger.stages import Stage, StageHistory
from terrarium.server.stage.budget_tracker import BudgetTracker
from terrarium.server.stage.clock import Clock
from terrarium.server.stage.idle import IdleCounters
from terrarium.server.stage.prompt_cache import PromptCache
from terrarium.server.stage.refusals import Refusal
from terrarium.server.stage.replay import Replay
from terrarium.server.stage.work import WorkInFlight

T = TypeVar("T")

MAX_REFUSALS = 1000
"""The number of consecutive refusals after which a stage is ended, in case its engine ignores them."""


@dataclass(frozen=True)
class StageRules:
    limits: StageLimits
    target: float | None = None
    stall: int | None = None
    shows_budget: bool = True
    reuses_evaluations: bool = False
    """Whether this stage may reuse the result of another stage's evaluation."""


class StageState:
    """Admits or rejects each request of one stage, and tracks its spend, time and work in flight."""

    def __init__(
        self, stage: Stage, history: StageHistory, recorded: set[Hashable], rules: StageRules
    ) -> None:
        last = history.steps[-1]
        self.stage, self.rules, self.progress = stage, rules, history.progress
        self.budget = BudgetTracker(stage.budget, lambda: self.progress.spend)
        self.clock = Clock(last.spend.seconds)
        self.replay = Replay(recorded, self.progress.spend, history.steps)
        self.idle = IdleCounters(candidates={stage.start})
        self.work = WorkInFlight()
        self.caches: defaultdict[str, PromptCache] = defaultdict(PromptCache)
        """Keyed by model role."""
        self.evaluating: dict[Hashable, asyncio.Task[Any]] = {}
        self.reserved: set[Hashable] = set()
        """Evaluations that are admitted and not yet charged."""
        self.ended = asyncio.Event()
        self.interruption: str | None = None
        self.provider_fault: str | None = None
        """A provider's failure that reached the engine, with no successful call since."""
        self.rejections = 0
        self.answer: Candidate | None = None
        """The answer that the engine has returned, after which the stage makes no new call."""
        self.refusal: str | None = None
        self.refused_at: float | None = None
        self._step, self._step_seconds, self._refusals = last.number, last.spend.seconds, 0

    def start(self) -> None:
        """Start the clock, unless the engine must first replay recorded requests."""
        if not (self.replay.pending or self.stage.earlier):
            self.clock.start()

    def advance_step(self) -> dict[str, object]:
        self._step, self._step_seconds = self._step + 1, self.clock.read()
        return {"step": self._step, "seconds": self._step_seconds}

    def refund_time(self, since: float) -> None:
        """Reset the clock to `since` after a failed attempt, but not to before the last recorded step."""
        self.clock.set(max(since, self._step_seconds))

    def record_request(self, candidate: int | None, evaluations: list[Hashable]) -> None:
        if self.idle.record_request(candidate, evaluations):
            self._refusals, self.refused_at = 0, None
        elif self.idle.repeats > self.rules.limits.repeats:
            self.reject("idle")

    def find_exceeded_limit(self) -> str | None:
        """Return the budget limit that elapsed time or over-reported usage has exceeded, or None."""
        budget, spend = self.stage.budget, self.progress.spend
        timed = budget.seconds is not None
        return budget.find_exceeded_limit(spend._replace(seconds=self.clock.read()) if timed else spend)

    def find_stop_reason(self) -> str | None:
        """Return the stop reason that prevents new requests, or None."""
        if self.rules.target is not None and self.progress.best.rank >= self.rules.target:
            return "target"
        return self.find_exceeded_limit() or ("ended" if self.ended.is_set() else None)

    def can_afford_evaluations(self, count: int) -> bool:
        cap = self.stage.budget.evals
        return cap is None or self.progress.spend.evals + len(self.reserved) + count <= cap

    def admit(self) -> None:
        if self.interruption:
            raise Outage(self.interruption)
        if reason := self.find_stop_reason():
            self.reject(reason)
        self.clock.start()  # A resumed stage's clock starts at its first new request.

    def admit_call(self) -> None:
        self.admit()
        if self.answer is not None:
            self.reject("ended")
        if not self.can_afford_evaluations(1):
            self.reject("evals")  # No proposal from the call could be evaluated.
        if self.idle.calls >= (self.rules.limits.idle_calls or 0):
            self.reject("idle")
        self._admit_search()

    def admit_evaluations(self, candidate: int, count: int) -> None:
        self.admit()
        if not self.can_afford_evaluations(count):
            self.reject("evals")
        if candidate not in self.progress.candidates:
            open_ended = self.stage.budget.evals is None and self.stage.budget.seconds is None
            if open_ended and self.idle.unaided >= self.rules.limits.unaided_candidates:
                self.reject("unaided")
            self._admit_search()

    def reject(self, reason: str) -> NoReturn:
        if reason != "ended":
            self.refusal = reason
        self.refused_at = self.refused_at or active_time.get_time()
        self._refusals += 1
        if self._refusals >= MAX_REFUSALS:
            self.ended.set()
        raise Refusal(reason)

    def interrupt(self, reason: str) -> None:
        """End the stage and cancel its unpaid work, so that the next launch resumes it."""
        if not self.ended.is_set() or self.work.tasks:
            self.interruption = self.interruption or reason
        self.ended.set()
        self.work.cancel()

    async def run_work(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work` as a task of this stage, so that the stage can await or cancel it."""
        task = self.work.spawn(work)
        await asyncio.wait([task])
        if task.cancelled():
            self.admit()
        return task.result()

    async def finish(self) -> None:
        """End the stage, and wait for the work in flight."""
        self.ended.set()
        await self.work.wait()
        self.clock.stop()

    def _admit_search(self) -> None:
        without_gain = self.progress.spend.proposals - self.progress.proposals_at_gain
        if self.rules.stall and without_gain >= self.rules.stall:
            self.reject("stall")
