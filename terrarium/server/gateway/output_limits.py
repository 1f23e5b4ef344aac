"""Selection of a call's `max_tokens`, so that its maximum cost fits the remaining budget."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field

from terrarium.budget import Spend
from terrarium.server.gateway.pending_call import PendingCall
from terrarium.server.stage.budget_tracker import BudgetTracker

MIN_OUTPUT_TOKENS = 64
"""The minimum to which a budget may lower `max_tokens`. A shorter reply would be useless."""
MIN_TRIAL_TOKENS, TRIAL_MULTIPLIER = 256, 4
"""A trial limit is `TRIAL_MULTIPLIER` times the longest observed reply, and at least `MIN_TRIAL_TOKENS`."""
MIN_CONCURRENT_CALLS = 64
"""Trial limits are used only if a budget cannot reserve this many calls at their maximum cost."""


async def fit_output_limit(
    pending: PendingCall,
    requested_tokens: int,
    tracker: BudgetTracker,
    get_reserve: Callable[[], Spend] = Spend,
) -> int | None:
    """Return the largest `max_tokens <= requested_tokens` whose maximum cost fits `tracker`, or None.

    `get_reserve()` is excluded from the available budget. If the call does not fit while other calls hold
    reservations, this waits for their release.
    """

    def exceeds_budget(output_tokens: int) -> bool:
        return bool(tracker.find_exceeded_limit(pending.estimate_max_cost(output_tokens).add(get_reserve())))

    while True:
        pending.caller.admit()
        if not exceeds_budget(requested_tokens):
            return requested_tokens
        if not pending.counted:
            pending.counted = True
            with pending.state.clock.track_queueing():
                tokens = await pending.served.provider.count_tokens(pending.call.request)
            pending.prompt_tokens = min(tokens or pending.prompt_tokens, pending.prompt_tokens)
        elif tracker.reserved.tokens:
            with pending.state.clock.track_queueing():
                await tracker.released.wait()
        elif exceeds_budget(min(requested_tokens, MIN_OUTPUT_TOKENS)):
            return None
        else:
            return bisect_left(range(requested_tokens), True, key=exceeds_budget) - 1


@dataclass
class TrialLimits:
    """Lowers `max_tokens` for kinds of call with short replies, so that more can be reserved concurrently.

    If a reply reaches its trial limit, it is billed but not charged, and is repeated with the full limit.
    """

    _max_output_tokens: dict[tuple[str, str, str], int] = field(default_factory=dict)

    def record_output(self, pending: PendingCall, output_tokens: int) -> None:
        kind = _get_call_kind(pending)
        self._max_output_tokens[kind] = max(self._max_output_tokens.get(kind, 0), output_tokens)

    def choose(self, pending: PendingCall, *trackers: BudgetTracker) -> int | None:
        max_observed_tokens = self._max_output_tokens.get(_get_call_kind(pending))
        # A thinking budget depends on the output limit, so a lower limit would change the reply.
        if (
            pending.served.model.config.has_thinking_budget
            or max_observed_tokens is None
            or not pending.caller.concurrent
        ):
            return None
        limit = max(MIN_TRIAL_TOKENS, TRIAL_MULTIPLIER * max_observed_tokens)
        if 2 * limit >= pending.full_output_limit:
            return None
        max_cost = pending.estimate_max_cost(pending.full_output_limit)
        batch_cost = Spend(MIN_CONCURRENT_CALLS * max_cost.picousd, MIN_CONCURRENT_CALLS * max_cost.tokens)
        limits_concurrency = any(tracker.find_exceeded_limit(batch_cost) for tracker in trackers)
        return limit if limits_concurrency else None


def _get_call_kind(pending: PendingCall) -> tuple[str, str, str]:
    return pending.state.stage.task.name, pending.caller.name, pending.call.role
