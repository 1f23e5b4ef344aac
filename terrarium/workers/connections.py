"""Detect an evaluator's connections to hosts other than the gateway, which may be unmetered spend."""

import gc
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from types import FunctionType, ModuleType
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakSet

MAX_SEARCHED_OBJECTS = 100_000


class ConnectionTracker:
    """The TCP connections that one evaluator has opened from Python code in this process."""

    def __init__(
        self,
        sockets: WeakSet[socket.socket] | None = None,
        is_current_evaluation: Callable[[], bool] = lambda: True,
    ) -> None:
        """Evaluations in one process share `sockets`. `is_current_evaluation` identifies their threads."""
        self.is_current_evaluation = is_current_evaluation
        self.used = False
        """Whether a connection was opened during the latest `watch`, or was still open when it started."""
        self._sockets = WeakSet[socket.socket]() if sockets is None else sockets

    @contextmanager
    def watch(self) -> Iterator[None]:
        _install_hook()
        with _lock:
            self.used = any(connection.fileno() >= 0 for connection in self._sockets)
        _watchers.append(self)
        try:
            yield
        finally:
            _watchers.remove(self)

    def record(self, connection: socket.socket) -> None:
        self.used = True
        if isinstance(connection, socket.socket):  # The C base class does not support weak references.
            with _lock:
                self._sockets.add(connection)


def find_sockets(resources: Sequence[object]) -> WeakSet[socket.socket]:
    """Return the TCP sockets that are reachable from `resources`."""
    sockets, pending, seen = WeakSet[socket.socket](), list(resources), set[int]()
    for referent in pending:
        kind = type(referent)
        if id(referent) in seen or issubclass(kind, type | ModuleType | FunctionType):
            continue
        seen.add(id(referent))
        if issubclass(kind, socket.socket) and isinstance(referent, socket.socket) and _is_tcp(referent):
            sockets.add(referent)
        elif len(pending) < MAX_SEARCHED_OBJECTS:
            pending += gc.get_referents(referent)
    return sockets


def _is_tcp(connection: socket.socket) -> bool:
    return connection.family in (socket.AF_INET, socket.AF_INET6) and connection.type == socket.SOCK_STREAM


_watchers: list[ConnectionTracker] = []
_lock = threading.RLock()


@cache
def _install_hook() -> None:
    def handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "socket.connect" or not _watchers:
            return
        connection, address = arguments
        if _is_tcp(connection):
            gateway = urlsplit(os.environ.get("TERRARIUM_URL", ""))
            if address[:2] != (gateway.hostname, gateway.port):
                for watcher in _watchers.copy():
                    if watcher.is_current_evaluation():
                        watcher.record(connection)

    sys.addaudithook(handle_audit_event)
