"""Run an evaluator and a candidate in two sandboxes on one core, connected by a pair of named pipes."""

import json
import os
import select
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from terrarium.sandbox import ProcessResult, SandboxError, locks, pool
from terrarium.sandbox.instance import Instance
from terrarium.sandbox.job import Job
from terrarium.sandbox.types import View
from terrarium.task.rpc import protocol

_idle_directories: list[Path] = []
os.register_at_fork(after_in_child=_idle_directories.clear)


@dataclass(frozen=True)
class RelayResult:
    report: dict[str, Any] | None
    """The report of the evaluator's entry point, or None if it was terminated."""
    results: list[ProcessResult]
    """The candidate's result if it has a sandbox, and then the evaluator's."""
    seconds: float
    """The duration of the evaluation, without the time that either program waited for the core."""


@contextmanager
def _open_channel() -> Iterator[Path]:
    """Yield a directory with two new named pipes, which no concurrent evaluation has mounted."""
    try:
        try:
            directory = _idle_directories.pop()
        except IndexError:
            directory = locks.claim_cache_directory("channels")
        if not directory.is_dir():  # The cache was emptied, so the idle instances mount a deleted directory.
            pool.close_idle_instances()
            directory = locks.claim_cache_directory("channels")
        for path in (protocol.REQUEST_PIPE, protocol.REPLY_PIPE):
            pipe = directory / Path(path).name
            pipe.unlink(missing_ok=True)
            os.mkfifo(pipe)
            pipe.chmod(0o666)
    except OSError as error:
        raise SandboxError(f"cannot create a named pipe in the cache: {error}") from None
    try:
        yield directory
    finally:
        _idle_directories.append(directory)


def run_relay(evaluator_job: Job, candidate_job: Job | None, view: View, candidate_view: View) -> RelayResult:
    with ExitStack() as stack:
        if candidate_job:
            mount = (str(stack.enter_context(_open_channel())), protocol.CHANNEL_DIRECTORY)
            view = replace(view, mounts=(*view.mounts, mount))
            candidate_view = replace(candidate_view, mounts=(*candidate_view.mounts, mount))
        evaluator, core = stack.enter_context(pool.acquire_instance(evaluator_job.blobs, view))
        evaluator.start(evaluator_job, core)
        instances = [evaluator]
        if candidate_job:
            candidate = stack.enter_context(pool.borrow_instance(candidate_job.blobs, candidate_view))
            candidate.start(candidate_job, core)
            instances.insert(0, candidate)
        # Wait for each entry point's first line, so that neither clock includes the other sandbox's start.
        for instance in instances:
            instance.send_input("listen", b"")
            reply = instance.receive_reply()
            if isinstance(reply, list):
                return RelayResult(None, reply, reply[0].cpu_seconds)
        start_time = time.monotonic()
        for instance in instances:
            instance.send_input("close", b"")
        results = _wait_for_results(instances)
        elapsed = time.monotonic() - start_time
    # Each clock excludes only its own program's wait for the core.
    queued = sum(max(0, elapsed - result.wall_seconds) for result in results)
    seconds = max(elapsed - queued, sum(result.cpu_seconds for result in results))
    _, separator, report = results[-1].stdout.rpartition(f"\n{protocol.REPORT} ".encode())
    is_complete = separator and results[-1].status == "ok"
    return RelayResult(json.loads(report) if is_complete else None, results, seconds)


def _wait_for_results(instances: list[Instance]) -> list[ProcessResult]:
    """Return the results in order. The end of the evaluator, or an exceeded limit, aborts the other job."""
    pending = {instance.transport.socket.fileno(): instance for instance in instances}
    poller = select.poll()
    for fd in pending:
        poller.register(fd, select.POLLIN)
    results: dict[Instance, ProcessResult] = {}
    while pending:
        fd = poller.poll()[0][0]
        poller.unregister(fd)
        instance = pending.pop(fd)
        reply = instance.receive_reply()
        assert isinstance(reply, list)
        results[instance] = reply[0]
        if instance is instances[-1] or reply[0].status not in ("ok", "error"):
            for other in pending.values():
                other.send_input("abort", b"")
    return [results[instance] for instance in instances]
