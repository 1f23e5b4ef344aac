"""Manage the supervisor's fork servers, which are the only processes that outlive a job."""

import json
import os
import signal
from contextlib import suppress

from . import meter
from .protocol import Message

TYPE_CHECKING = False  # The supervisor's memory use is a lower bound on every program's reported peak.
if TYPE_CHECKING:
    from collections.abc import Callable
    from socket import socket

MAX_SERVERS = 3

_servers: "dict[str, tuple[int, socket]]" = {}  # Least recently used first.


def get_server_pids() -> set[int]:
    return {pid for pid, _ in _servers.values()}


def remove_server(pid: int) -> None:
    """Unregister the server `pid`, which has exited, before a program's process can reuse its id."""
    for key in [key for key, server in _servers.items() if server[0] == pid]:
        _servers.pop(key)[1].close()


def list_job_processes() -> list[int]:
    server_pids = get_server_pids()
    return [pid for pid in meter.list_processes() if pid not in server_pids]


def kill_job_processes() -> None:
    # If servers must survive, stop all processes first, so that none can fork while they are listed.
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGSTOP if _servers else signal.SIGKILL)
    if not _servers:
        return
    for pid in list_job_processes():
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def _make_key(spec: Message) -> str:
    return json.dumps([spec["argv"][0], spec["preload"]])


def _kill_server(pid: int) -> None:
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    remove_server(pid)


def ensure_server(spec: Message, execute: "Callable[[list[str], list[int]], int]") -> None:
    """Start a fork server for the program `spec`, unless a responsive one exists."""
    import pkgutil
    import socket

    key = _make_key(spec)
    if key in _servers:
        pid, control = _servers[key] = _servers.pop(key)
        os.kill(pid, signal.SIGCONT)
        with suppress(OSError):  # An earlier program may have sent it a fatal signal.
            control.send(b"ping")
            if control.recv(16):
                return
        _kill_server(pid)
    if len(_servers) == MAX_SERVERS:
        _kill_server(next(iter(_servers.values()))[0])
    source = (pkgutil.get_data(__name__, "fork_server.py") or b"").decode()
    control, child_socket = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with child_socket, open(os.devnull, "r+b") as null:  # noqa: PTH123
        pid = execute(
            [spec["argv"][0], "-c", source, *spec["preload"]], [*[null.fileno()] * 3, child_socket.fileno()]
        )
    if not control.recv(16):
        raise RuntimeError(f"Python crashed as it imported {', '.join(spec['preload'])}")
    _servers[key] = pid, control


def get_server_pid(spec: Message) -> int:
    return _servers[_make_key(spec)][0]


def fork_program(spec: Message, fds: list[int], directory: str) -> tuple[int, int]:
    """Return a new program's pid, and a pipe on which it waits for one byte before it runs."""
    import socket

    control = _servers[_make_key(spec)][1]
    wait_fd, release_fd = os.pipe()
    socket.send_fds(
        control, [json.dumps([spec["argv"], spec["environment"], directory]).encode()], [*fds, wait_fd]
    )
    os.close(wait_fd)
    pid = int(control.recv(16))
    control.recv(16)  # After this message, the program is a child of the supervisor.
    return pid, release_fd
