"""Run a user's coroutine from synchronous code."""

import asyncio
import os
import threading
import types
from collections.abc import Awaitable, Generator
from concurrent.futures import wait
from contextvars import Context
from typing import Any

from terrarium._util import busy_time

_loops: dict[int, asyncio.AbstractEventLoop] = {}
"""One event loop per process id, since async clients and semaphores bind to the first loop that uses them."""


def run_awaitable(awaitable: Awaitable[Any]) -> Any:
    """Run `awaitable` on the shared loop, and return its result. Interrupting this thread cancels it."""

    async def await_result() -> Any:
        try:
            return await _track_busy_time(awaitable)
        except SystemExit as error:  # SystemExit would stop the shared loop.
            raise RuntimeError(f"it called exit({error.code!r})") from error

    future = asyncio.run_coroutine_threadsafe(await_result(), _get_shared_loop())
    try:
        while not future.done():
            wait([future], 0.1)  # A thread can be interrupted only between two waits.
        return future.result()
    finally:
        future.cancel()


def _get_shared_loop() -> asyncio.AbstractEventLoop:
    pid = os.getpid()
    if pid not in _loops:
        loop = asyncio.new_event_loop()
        if _loops.setdefault(pid, loop) is loop:
            Context().run(
                threading.Thread(target=loop.run_forever, name="terrarium-async", daemon=True).start
            )
        else:
            loop.close()
    return _loops[pid]


@types.coroutine
def _track_busy_time(awaitable: Awaitable[Any]) -> Generator[Any, None, Any]:
    """Count the time between two awaits as busy, since no other coroutine can run in it."""
    steps, error = awaitable.__await__(), None
    while True:
        try:
            with busy_time.count_as_busy():
                pending = steps.throw(error) if error else next(steps)
        except StopIteration as stop:
            return stop.value
        try:
            error = None
            yield pending
        except BaseException as thrown:
            error = thrown
