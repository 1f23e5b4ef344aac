"""The server's side of starting, communicating with and terminating worker processes."""

import asyncio
import os
import pickle
import re
import socket
import struct
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from terrarium._util import busy_time
from terrarium.errors import Outage
from terrarium.models.config import KEY_VARIABLES
from terrarium.workers.forker import COMMAND, kill_process_group

LENGTH_PREFIX = struct.Struct("!i")  # The message framing of `multiprocessing.connection`.
SECRET_NAME = re.compile(r"KEY|TOKEN(?!IZER)|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)


def build_child_environment(*keys: str | None, keep_other_secrets: bool) -> dict[str, str]:
    """Return `os.environ` without the providers' key variables, or any variable that contains one of `keys`.

    Unless `keep_other_secrets` is true, variables whose names match `SECRET_NAME` are also removed.
    """

    def is_secret(name: str, value: str) -> bool:
        # A short placeholder such as "x" or "EMPTY" also occurs in unrelated values, so it must be equal.
        contains_key = any(key in value if len(key) >= 8 else key == value for key in keys if key)
        is_other_secret = not keep_other_secrets and bool(SECRET_NAME.search(name))
        return name in KEY_VARIABLES or contains_key or is_other_secret

    inherited = {name: value for name, value in os.environ.items() if not is_secret(name, value)}
    # A fixed hash seed keeps the order of sets, and so an engine's requests, the same on resume.
    return inherited | {"PYTHONHASHSEED": "0"} | build_no_proxy_variables(inherited)


def build_no_proxy_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that keep requests to the server from going through a proxy."""
    direct_hosts = ",".join(
        filter(None, ["127.0.0.1", variables.get("no_proxy") or variables.get("NO_PROXY")])
    )
    return {"NO_PROXY": direct_hosts, "no_proxy": direct_hosts}


class Worker(Protocol):
    """The interface that the judge uses, which both `Child` and `ThreadWorker` implement."""

    def send(self, message: object) -> None: ...

    async def receive(self) -> Any: ...

    def read_run_delay(self) -> float: ...

    def terminate(self) -> None: ...


class Child:
    """A channel to a process that runs one function."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, release: Callable[[int], None]
    ) -> None:
        self.pid = 0
        self.reader, self.writer, self._release = reader, writer, release
        self._delay: busy_time.RunDelay | None = None

    def send(self, message: object) -> None:
        data = pickle.dumps(message)
        if not self.writer.is_closing():
            self.writer.write(LENGTH_PREFIX.pack(len(data)) + data)

    async def receive(self) -> Any:
        """Return the next message, or None if the process has died."""
        try:
            (size,) = LENGTH_PREFIX.unpack(await self.reader.readexactly(LENGTH_PREFIX.size))
            return pickle.loads(await self.reader.readexactly(size))
        except (asyncio.IncompleteReadError, ConnectionError):
            return None

    def read_run_delay(self) -> float:
        # The file is read for each job, so it stays open.
        self._delay = self._delay or busy_time.RunDelay(self.pid)
        return self._delay.read()

    def terminate(self) -> None:
        if pid := self.pid:
            self.pid = 0
            kill_process_group(pid)
            self._release(pid)
        if self._delay:
            self._delay.close()
        self.writer.close()


class ForkerLink:
    """Sends commands to a process that runs `forker.serve_commands`."""

    child_class = Child

    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._starting = asyncio.Semaphore(32)  # Keeps the pending commands within the socket's buffer.

    def ensure_started(self) -> None:
        """Start the forker process, if it is not running yet."""

    async def start(self, function: Callable[..., None], *arguments: object) -> Child:
        """Run `function(channel, *arguments)` in a new process."""
        async with self._starting:
            try:
                self.ensure_started()
                parent_socket, child_socket = socket.socketpair()
                with child_socket:
                    socket.send_fds(self._control, [COMMAND.pack(0)], [child_socket.fileno()])
            except OSError as error:
                raise Outage(f"cannot start a process: {error}") from None
            child = self.child_class(*await asyncio.open_connection(sock=parent_socket), self._release)
            try:
                child.pid = await child.receive()
            finally:
                if not child.pid:
                    child.terminate()
        if not child.pid:
            raise Outage("cannot start a process: the launcher has died")
        child.send((function, arguments))
        return child

    def close(self) -> None:
        with suppress(OSError):  # A process that the caller has forked may hold a copy.
            self._control.shutdown(socket.SHUT_RDWR)
        self._control.close()

    def _release(self, pid: int) -> None:
        with suppress(OSError):
            self._control.sendall(COMMAND.pack(pid))


class Launcher(ForkerLink):
    """Starts processes in a few milliseconds, with `files` and `modules` already imported."""

    def __init__(
        self, variables: Mapping[str, str], modules: Iterable[str], files: Mapping[Path, Path] | None = None
    ) -> None:
        """`files` maps each engine file's path on the server's machine to its path on this machine."""
        parent_socket, self._child_socket = socket.socketpair()
        super().__init__(parent_socket)
        self._variables, self._setup = variables, (list(sys.path), files or {}, list(modules))
        self._process: subprocess.Popen[bytes] | None = None

    def ensure_started(self) -> None:
        """Start the forker and its imports now, rather than on the first `start`."""
        if self._process:
            return
        with self._child_socket as child_socket:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "terrarium.workers.forker", str(child_socket.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                env=self._variables,
                pass_fds=[child_socket.fileno()],
                start_new_session=True,  # Only the sweep handles Ctrl-C, and stops its children in order.
            )
        assert self._process.stdin
        with self._process.stdin as setup:
            pickle.dump(self._setup, setup)

    def close(self) -> None:
        super().close()
        self._child_socket.close()
        if not self._process:
            return
        try:
            self._process.wait(2)
        except subprocess.TimeoutExpired:  # It is still importing, so it has no children.
            self._process.kill()
            self._process.wait()
