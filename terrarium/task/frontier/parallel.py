"""Run an evaluation's cases on its assigned core, and in parallel on any cores that are idle."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

from terrarium.sandbox import SandboxError, cores, pool
from terrarium.sandbox.instance import Instance

Item = TypeVar("Item")
Value = TypeVar("Value")

MAX_EXTRA_THREADS = 7  # Each thread adds an idle sandbox instance to this process's pool.
POLL_SECONDS = 0.02  # Fast cases finish before an extra thread first tries to claim a core.


def map_on_idle_cores(function: Callable[[Instance, int, Item], Value], items: Sequence[Item]) -> list[Value]:
    available_cores = pool.get_setup().cores
    futures: list[Future[Value]] = [Future() for _ in items]
    pending = deque(zip(items, futures, strict=True))
    finished = threading.Event()

    def process_next_item(instance: Instance, core: int) -> None:
        try:
            item, future = pending.popleft()
        except IndexError:
            return
        try:
            future.set_result(function(instance, core, item))
        except BaseException as error:
            pending.clear()
            future.set_exception(error)
            raise

    def use_idle_cores() -> None:
        core = None
        # An error in a case reaches the caller through its future. Any other error only reduces parallelism.
        with suppress(SandboxError, Exception):
            while not finished.wait(POLL_SECONDS if core is None else 0) and pending:
                with cores.claim_core(available_cores, wait=False) as core:
                    if core is not None:
                        with pool.borrow_instance() as instance:
                            process_next_item(instance, core)

    try:
        with pool.acquire_instance() as (instance, core):
            for _ in range(min(len(available_cores) - 1, len(items) - 1, MAX_EXTRA_THREADS)):
                threading.Thread(target=use_idle_cores, name="cases").start()
            while pending:
                process_next_item(instance, core)
    finally:
        pending.clear()
        finished.set()
    return [future.result() for future in futures]
