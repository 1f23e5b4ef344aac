"""Monitor the engine of a stage until it exits, and terminate it if it hangs or ignores refusals."""

import asyncio
from typing import NamedTuple

from terrarium._util import active_time
from terrarium.errors import Outage
from terrarium.server.stage.state import StageState
from terrarium.workers.launcher import Child

PROCESS_DIED = "its process died"
POLL_SECONDS = 0.5
CLOSED_GRACE_SECONDS = 3
"""The grace period before an engine is terminated, once the server can grant none of its requests."""


class Termination(NamedTuple):
    stop_reason: str
    error: str | None = None
    """Set if the engine failed."""
    forced: bool = False
    """Whether the engine was terminated because it kept running after a refusal."""


async def supervise_engine(state: StageState, child: Child | None) -> Termination:
    """Wait until the engine has ended and its requests in flight have finished.

    `child` is None for an external optimizer that connects through `serve`.
    """
    try:
        outcome, detail = await _watch_engine(state, child)
    finally:
        if child:
            child.terminate()
        state.ended.set()
    while state.work.tasks and not state.find_exceeded_limit():
        await asyncio.sleep(0.01)
    state.work.cancel()
    await state.finish()
    if state.interruption or outcome == "outage" or (state.provider_fault and outcome != "done"):
        raise Outage(state.interruption or state.provider_fault or detail)
    if outcome == "hung":
        silence_seconds = state.rules.limits.silence_seconds
        return Termination(
            "hung", f"engine sent no request within limits.silence_seconds={silence_seconds:g}"
        )
    # A third-party client raises its own exception for a refusal, which does not count as a crash.
    if outcome == "crashed" and state.refused_at is None:
        return Termination("crashed", detail)
    closed_reason = state.find_stop_reason()
    if closed_reason == "ended":
        closed_reason = None
    exhausted_unit = None if state.can_afford_evaluations(1) else "evals"
    stop_reason = closed_reason or state.refusal or exhausted_unit or "finished"
    return Termination(stop_reason, forced=outcome == "forced")


async def _watch_engine(state: StageState, child: Child | None) -> tuple[str, str | None]:
    ended = asyncio.ensure_future(state.ended.wait())
    message = asyncio.ensure_future(child.receive()) if child else asyncio.get_running_loop().create_future()
    try:
        while not (reason := _find_termination_reason(state)):
            cap = state.stage.budget.seconds
            remaining_seconds = POLL_SECONDS if cap is None else max(cap - state.clock.read(), 0.005)
            await asyncio.wait(
                [ended, message], timeout=min(remaining_seconds, POLL_SECONDS), return_when="FIRST_COMPLETED"
            )
            if message.done():
                return message.result() or ("crashed", PROCESS_DIED)
            if ended.done():
                return "forced" if state.refused_at else "done", None
        return reason, None
    finally:
        ended.cancel()
        message.cancel()


def _find_termination_reason(state: StageState) -> str | None:
    clock, limits, now = state.clock, state.rules.limits, active_time.get_time()
    if state.find_exceeded_limit() == "seconds":
        return "done"
    if clock.pending:
        return None
    closed = state.find_stop_reason() or not state.can_afford_evaluations(1)
    # An engine that has exhausted its dollars may still submit candidates that it has paid for.
    grace = min(CLOSED_GRACE_SECONDS, limits.grace_seconds) if closed else limits.grace_seconds
    if state.refused_at and now - state.refused_at > grace:
        return "forced"
    idle_seconds = now - clock.last_active
    # During a replay, `closed` reflects requests that the engine has not repeated yet.
    if closed and not state.replay.pending and idle_seconds > limits.grace_seconds:
        return "done"
    return "hung" if idle_seconds > limits.silence_seconds else None
