"""Detect a sweep in which no engine can get a complete reply."""

from collections.abc import Iterator
from contextlib import contextmanager

from terrarium.ledger.spending import has_complete_reply
from terrarium.models.finish_reasons import NATIVE_REASON_FIELD, OUTPUT_LIMIT_REASONS, WINDOW_REASONS
from terrarium.models.provider import CONTENT_POLICY, Json
from terrarium.server.gateway.pending_call import PendingCall


class TruncationMonitor:
    """Counts engines' truncated replies, until the ledger has a complete one."""

    def __init__(self) -> None:
        self._has_complete_reply = False
        self._truncated_count = 0
        self._engines_by_stage: dict[int, str] = {}
        """The engine of each search that is queued or running."""
        self._truncated_engines: set[str | None] = set()

    @contextmanager
    def track_search(self, stage_id: int, engine: str) -> Iterator[None]:
        self._engines_by_stage[stage_id] = engine
        try:
            yield
        finally:
            del self._engines_by_stage[stage_id]

    def record_reply(self, pending: PendingCall, output_limit: int, reply: Json) -> str | None:
        """Record an engine's `reply`. Return the reason to halt the sweep, or None."""
        choice = reply["choices"][0]
        if self._has_complete_reply or choice["finish_reason"] == CONTENT_POLICY:
            return None
        if choice["finish_reason"] != "length":
            self._has_complete_reply = True
            return None
        self._truncated_count += 1
        self._truncated_engines.add(self._engines_by_stage.get(pending.state.stage.id))
        max_count = pending.state.rules.limits.truncated_replies
        has_untried_engine = not self._truncated_engines.issuperset(self._engines_by_stage.values())
        if self._truncated_count < max_count or has_untried_engine:
            return None
        self._has_complete_reply = has_complete_reply(pending.store)  # It may be from an earlier launch.
        if self._has_complete_reply:
            return None
        remedy = _describe_remedy(pending, output_limit, reply)
        return (
            f"no engine has had a complete reply, and {self._truncated_count} were cut off {remedy}. "
            f"To go on as it is, raise limits.truncated_replies={max_count}"
        )


def _describe_remedy(pending: PendingCall, output_limit: int, reply: Json) -> str:
    """Return a clause that names the limit that truncated `reply`."""
    model, state = pending.served.model, pending.state
    setting, window = model.setting, model.config.context_tokens or 0
    native_reason = str(reply["choices"][0].get(NATIVE_REASON_FIELD) or "length").lower()
    new_sweep = "in a new sweep (out=DIR)"
    if native_reason in WINDOW_REASONS:
        return f"by the context window. Raise the server's window and {setting}.context_tokens {new_sweep}"
    if native_reason not in OUTPUT_LIMIT_REASONS:
        return f"by the provider, with the unknown finish reason {native_reason[:60]!r}"
    limit = f"at {output_limit:,} tokens"
    if output_limit < pending.full_output_limit:
        unit = state.budget.find_exceeded_limit(pending.estimate_max_cost(pending.full_output_limit))
        return f"{limit}, the most that the budget could pay for. Raise budget.{unit or 'usd'} {new_sweep}"
    if output_limit < (model.config.max_output_tokens or 0):
        return f"{limit}, the max_tokens that the engine requested. Raise that in the engine or its options"
    return (
        f"{limit}. Raise {setting}.max_output_tokens={output_limit} {new_sweep}, within "
        f"{setting}.context_tokens={window}, or lower {setting}.reasoning_effort"
    )
