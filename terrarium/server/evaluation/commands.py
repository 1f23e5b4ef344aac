"""Shell commands of agents, which run in the sandbox and are recorded for exact replay."""

import base64
import binascii
from typing import Any

from terrarium._util.hashing import compute_digest
from terrarium.budget import Spend
from terrarium.errors import Outage, RequestRejected
from terrarium.ledger.events import find_command
from terrarium.ledger.store import Store
from terrarium.limits import COMMAND_SECONDS, WORKSPACE_BYTES
from terrarium.server.evaluation.judge import Judge
from terrarium.server.stage.state import StageState


async def run_command(store: Store, judge: Judge, state: StageState, body: dict[str, Any]) -> Any:
    command, files, seconds = _parse_command(body)
    content = compute_digest(command, body.get("files"), seconds)
    key = compute_digest(content, state.replay.count_occurrence(content))
    state.record_request(None, [])
    if recorded := find_command(store, state.stage.lineage, key):
        state.replay.mark_replayed(key, Spend())
        return recorded
    state.admit()
    source = state.stage.source
    result = find_command(store, (source,), key) if source else None
    if not result:
        result = await _execute_command(judge, state, command, files, seconds)
    step = state.advance_step()
    store.insert("commands", stage=state.stage.id, **step, key=key, command=command, result=store.put(result))
    await store.wait_for_commit()
    return result


async def _execute_command(
    judge: Judge, state: StageState, command: str, files: dict[str, bytes], seconds: float
) -> dict[str, Any]:
    try:
        with state.clock.track_request():
            output, exit_code, changed = await judge.run_command(state, command, files, seconds)
    except Outage as error:
        state.interrupt(str(error))
        raise
    encoded = {
        name: None if data is None else base64.b64encode(data).decode() for name, data in changed.items()
    }
    return {"output": output, "exit_code": exit_code, "changed": encoded}


def _parse_command(body: dict[str, Any]) -> tuple[str, dict[str, bytes], float]:
    command, encoded, seconds = body.get("command"), body.get("files") or {}, body.get("seconds", 30)
    if not isinstance(command, str) or not isinstance(encoded, dict):
        raise RequestRejected(
            "a command needs `command`, a string, and `files`, an object of base64 contents"
        )
    if not isinstance(seconds, int | float) or seconds <= 0:
        raise RequestRejected("`seconds` must be a positive number")
    try:
        files = {name: base64.b64decode(data, validate=True) for name, data in encoded.items()}
    except (binascii.Error, TypeError, ValueError):
        raise RequestRejected("the contents of `files` must be base64") from None
    if sum(map(len, files.values())) > WORKSPACE_BYTES:
        raise RequestRejected(f"a workspace holds at most {WORKSPACE_BYTES >> 20} MB", "too_large")
    return command, files, min(seconds, COMMAND_SECONDS)
