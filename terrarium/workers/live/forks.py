"""Judge workers that are forks of the caller's process, with its state at the start of the launch."""

import os
import signal
import socket
import stat
import sys
import traceback
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from terrarium.errors import Outage
from terrarium.task.spec import TaskSpec
from terrarium.workers import forker
from terrarium.workers.launcher import Child, ForkerLink
from terrarium.workers.live import clients
from terrarium.workers.live.host import Host


class ForkHost(Host):
    """Create this in a new thread: a fork of a thread that has used OpenMP hangs when it uses OpenMP."""

    def __init__(self, task: TaskSpec, variables: Mapping[str, str]) -> None:
        super().__init__(task)
        parent_socket, child_socket = socket.socketpair()
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        with child_socket, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            try:
                self._pid = os.fork()
            except OSError as error:
                raise Outage(f"cannot start a process: {error}") from None
            if not self._pid:
                _run_forker(child_socket, variables)
        self._link = ForkerLink(parent_socket)

    async def start(self, function: Callable[..., None], *arguments: Any) -> Child:
        return await self._link.start(function, *arguments)

    def close(self) -> None:
        self._link.close()
        with suppress(ChildProcessError):  # The caller may reap its children itself.
            os.waitpid(self._pid, 0)
        super().close()


def _run_forker(control: socket.socket, variables: Mapping[str, str]) -> NoReturn:
    try:
        os.setsid()  # Only the sweep handles Ctrl-C, and stops its children in order.
        signal.set_wakeup_fd(-1)
        for signal_number in signal.valid_signals():
            if callable(signal.getsignal(signal_number)):
                signal.signal(signal_number, signal.SIG_DFL)
        _detach_caller_streams(control)
        os.environ.clear()
        os.environ.update(variables)
        clients.redirect_clients()
        # DSPy lets only the thread that first configured it do so again, and a fork lacks that thread.
        if settings := sys.modules.get("dspy.dsp.utils.settings"):
            vars(settings).update(config_owner_thread_id=None, config_owner_async_task=None)
        forker.serve_commands(control)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _detach_caller_streams(control: socket.socket) -> None:
    """Replace inherited sockets with a closed one, so that pools reconnect and the caller's stay intact."""
    closed, peer = socket.socketpair()
    peer.close()
    for descriptor in [int(entry.name) for entry in Path("/proc/self/fd").iterdir()]:
        with suppress(OSError):
            if (
                descriptor > 2
                and descriptor != control.fileno()
                and stat.S_ISSOCK(os.fstat(descriptor).st_mode)
            ):
                os.dup2(closed.fileno(), descriptor, inheritable=False)
    null_fd = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1):
        os.dup2(null_fd, descriptor)
    # A notebook replaces these with streams that write to the browser.
    sys.stdin, sys.stdout, sys.stderr = (
        open(descriptor, mode, encoding="utf-8", errors="backslashreplace", closefd=False)  # noqa: SIM115
        for descriptor, mode in enumerate("rww")
    )
