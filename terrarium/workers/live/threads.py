"""Judge workers that are threads of the caller's process, so that an evaluator uses the original objects."""

import asyncio
import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any
from weakref import WeakSet

from terrarium import sandbox
from terrarium._util import busy_time
from terrarium.contract import Candidate
from terrarium.errors import UsageError
from terrarium.sandbox import cores, environments, pool
from terrarium.task.packages import WithPackages
from terrarium.task.result import EvalResult
from terrarium.task.spec import Live, TaskSpec
from terrarium.versioning.file_access import Listener
from terrarium.workers import judge_worker as jobs
from terrarium.workers.child_setup import LITELLM_SETTINGS, build_gateway_variables, disable_reply_caches
from terrarium.workers.connections import ConnectionTracker, find_sockets
from terrarium.workers.launcher import build_no_proxy_variables
from terrarium.workers.live import clients, scope
from terrarium.workers.live.host import Host

Jobs = SimpleQueue[Callable[[], None]]

calling_thread: ContextVar[Jobs] = ContextVar("calling_thread")
"""The queue of jobs that the thread that called the API runs while it waits."""


class _Stopped(BaseException):
    """Raised inside an evaluation that has timed out, or whose stage has been interrupted."""


class ThreadHost(Host):
    def __init__(self, task: TaskSpec, live: Live, setup: sandbox.Setup | None) -> None:
        super().__init__(task)
        scope.install_hooks()
        # The evaluator uses the caller's packages, so only the sandbox gets the task's packages.
        self._evaluator = (
            task.evaluator.evaluator if isinstance(task.evaluator, WithPackages) else task.evaluator
        )
        self._live, self._context = live, copy_context()
        self._packages = environments.NO_PACKAGES
        self._listener: Listener | None = None
        self._sockets = find_sockets(live.resources)
        self._ended: WeakSet[scope.Scope] = WeakSet()
        self._lock, self._caches_disabled = threading.RLock(), False
        self._restore = ExitStack()
        self._restore.enter_context(pool.use_backend(setup))
        if task.capture_output:
            self._restore.enter_context(scope.redirect_streams())

    async def start(self, function: Callable[..., None], *arguments: Any) -> "ThreadWorker":
        url, token, *_ = arguments
        shared = self._context[calling_thread] if self._live.one_thread else None
        return ThreadWorker(partial(self._run, url, token), shared)

    def close(self) -> None:
        for ended_scope in list(self._ended):
            ended_scope.variables = {}
        self._restore.close()
        super().close()
        self._live.after_launch()

    def _run(self, url: str, token: str, on_wait: Callable[[bool], None], job: Any, arguments: Any) -> Any:
        def run_in_caller_context() -> Any:
            cores.on_context_wait.set(on_wait)
            if job is jobs.load_evaluator:
                return self._load(*arguments)
            return self._evaluate(url, token, *arguments)

        return self._context.copy().run(run_in_caller_context)

    def _load(
        self, task: str, _: bytes, listener: Listener | None, requirements: Sequence[str], pins: Sequence[str]
    ) -> str | None:
        self._listener = listener
        if requirements:
            try:
                environments.pin_requirements(requirements, environments.get_python_version(), use=pins)
                self._packages = environments.build_environment(requirements)
            except UsageError as error:
                return str(error)
        return None

    def _evaluate(
        self,
        url: str,
        token: str,
        task: str,
        candidate: Candidate,
        example: bytes | None,
        seed: int,
        capture: bool,
    ) -> tuple[EvalResult, float]:
        with self._enter_scope(url, token) as evaluation_scope:

            def is_current_evaluation() -> bool:
                return scope.current_scope.get() is evaluation_scope

            def on_file_access(name: str, writing: bool) -> None:
                if self._listener and is_current_evaluation():
                    self._listener(name, writing)

            environments.activate_in_context(self._packages)
            get_busy_fraction = busy_time.start_measurement(shares_process=True)
            loaded = jobs.LoadedEvaluator(
                self._evaluator, on_file_access, ConnectionTracker(self._sockets, is_current_evaluation)
            )
            evaluation_scope.printed = [] if capture else None
            output = nullcontext(lambda: "".join(evaluation_scope.printed or ()))
            return jobs.score_candidate(loaded, candidate, example, output), get_busy_fraction()

    @contextmanager
    def _enter_scope(self, url: str, token: str) -> Iterator[scope.Scope]:
        library_variables = LITELLM_SETTINGS | build_no_proxy_variables(os.environ)
        evaluation_scope = scope.Scope(
            build_gateway_variables(url, token) | library_variables, self._adapt_libraries
        )
        scope.current_scope.set(evaluation_scope)
        self._adapt_libraries()
        try:
            yield evaluation_scope
            self._ended.add(evaluation_scope)
        finally:
            # A thread that outlives the evaluation must not be charged to the next one with this token.
            evaluation_scope.variables = build_gateway_variables(url, "expired") | library_variables
            evaluation_scope.printed = None

    def _adapt_libraries(self) -> None:
        with self._lock:
            clients.redirect_clients()
            dspy = sys.modules.get("dspy")
            if not self._caches_disabled and hasattr(dspy, "configure_cache"):
                self._caches_disabled = True
                self._restore.callback(setattr, dspy, "cache", getattr(dspy, "cache", None))
                disable_reply_caches()


class ThreadWorker:
    """Implements `Worker` with a thread, using the same replies as `judge_worker.serve_jobs`."""

    def __init__(self, run: Callable[..., Any], shared: Jobs | None) -> None:
        self._run, self._shared, self._jobs = run, shared, shared or Jobs()
        self._loop, self._replies = asyncio.get_running_loop(), asyncio.Queue[Any]()
        self._lock, self._ended = threading.Lock(), False
        self._thread_id: int | None = None
        if not shared:
            threading.Thread(target=self._serve, name="terrarium-evaluator", daemon=True).start()

    def send(self, message: Any) -> None:
        if self._shared:
            self._replies.put_nowait(("waiting", True))
        self._jobs.put(partial(self._run_job, *message))

    async def receive(self) -> Any:
        return await self._replies.get()

    def read_run_delay(self) -> float:
        return 0

    def terminate(self) -> None:
        """Raise `_Stopped` in the evaluator at its next bytecode. Native code is not interrupted."""
        with self._lock:
            if self._thread_id and not self._ended:
                thread = ctypes.c_ulong(self._thread_id)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(_Stopped))
            self._ended = True
        self._jobs.put(lambda: None)

    def _serve(self) -> None:
        while not self._ended:
            self._jobs.get()()

    def _run_job(self, job: object, arguments: object) -> None:
        try:
            try:
                if self._set_running(threading.get_ident()):
                    if self._shared:
                        self._report_waiting(False)
                    self._send_reply(("done", self._run(self._report_waiting, job, arguments), False))
            finally:
                self._set_running(None)
        except sandbox.SandboxError as error:
            self._send_reply(("broken", str(error), False))
        except BaseException as error:
            if self._shared and isinstance(error, KeyboardInterrupt):
                raise
            self._send_reply(None)

    def _set_running(self, thread: int | None) -> bool:
        with self._lock:
            self._thread_id = thread
        return not self._ended

    def _report_waiting(self, waiting: bool) -> None:
        self._send_reply(("waiting", waiting))

    def _send_reply(self, message: object) -> None:
        with suppress(RuntimeError):  # The launch has ended, and its event loop is closed.
            self._loop.call_soon_threadsafe(self._replies.put_nowait, message)
