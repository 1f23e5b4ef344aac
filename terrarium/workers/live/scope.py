"""Separate environment variables for each evaluation that runs in the caller's process.

Model clients read the gateway's URL from the environment, and its token determines which run is charged.
`os.environ` therefore returns each evaluation's values. All other code in the process is unaffected.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TextIO


@dataclass(eq=False)
class Scope:
    variables: dict[str, str]
    on_client: Callable[[], None]
    """Called when a client reads its URL, by which time its library is imported."""
    printed: list[str] | None = None
    """The evaluation's output, or None if output is not captured."""


current_scope: ContextVar[Scope | None] = ContextVar("scope", default=None)


def _get_scope_variables() -> dict[str, str]:
    scope = current_scope.get()
    return scope.variables if scope else {}


class _Environ(os._Environ[str]):
    def __getitem__(self, name: str) -> str:
        scope = current_scope.get()
        value = scope.variables.get(name) if scope else None
        if not scope or value is None:
            return super().__getitem__(name)
        if name.endswith(("_BASE_URL", "_API_BASE")):
            scope.on_client()
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*super().__iter__(), *_get_scope_variables()]))

    def __len__(self) -> int:
        return len([*iter(self)])


class _Stream:
    """Wraps `sys.stdout` or `sys.stderr`, and stores the writes of an evaluation that captures output."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        scope = current_scope.get()
        if not scope or scope.printed is None:
            return self._stream.write(text)
        scope.printed.append(text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def redirect_streams() -> Iterator[None]:
    with redirect_stdout(_Stream(sys.stdout)), redirect_stderr(_Stream(sys.stderr)):
        yield


@cache
def install_hooks() -> None:
    """Patch `os.environ`, and propagate scopes to new threads and pool jobs, as asyncio does to tasks."""
    os.environ.__class__ = _Environ
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start_in_scope(thread: Any) -> None:
        if _get_scope_variables():
            thread.run = partial(copy_context().run, thread.run)
        start(thread)

    def submit_in_scope(pool: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Future[Any]:
        if not _get_scope_variables():
            return submit(pool, function, *arguments, **keywords)
        # The scope belongs to the job. The pool's threads outlive the job, and must not inherit it.
        return Context().run(submit, pool, partial(copy_context().run, function), *arguments, **keywords)

    setattr(threading.Thread, "start", start_in_scope)  # noqa: B010
    setattr(ThreadPoolExecutor, "submit", submit_in_scope)  # noqa: B010
