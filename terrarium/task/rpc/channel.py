"""The evaluator's end of the named pipes to the candidate. A line is a request id and a message."""

import fcntl
import json
import os
import select
import threading
from itertools import count
from typing import Any

from terrarium.task.rpc import guard, protocol

LOCK_FILE = f"{guard.STATE_DIRECTORY}/lock"
CHUNK_BYTES = 1 << 16
_PROCESS_EXITED_REPLY = json.dumps(["error", "RuntimeError", *["the program ended its process"] * 2]).encode()


class Channel:
    """One process's connection. As a reentrant context manager, it excludes other threads and processes."""

    def __init__(self) -> None:
        self._thread_lock = threading.RLock()
        self._depth = 0
        self._lock_fd = os.open(LOCK_FILE, os.O_WRONLY | os.O_CREAT)
        self._id_prefix = os.urandom(4).hex().encode()
        self._request_numbers = count()
        self._reply_fd = os.open(protocol.REPLY_PIPE, os.O_RDONLY | os.O_NONBLOCK)
        os.set_blocking(self._reply_fd, True)
        # The pipe stays writable after the candidate has exited, which the end of the replies then shows.
        self._request_fd = os.open(protocol.REQUEST_PIPE, os.O_RDWR | os.O_NONBLOCK)

    def __enter__(self) -> None:
        self._thread_lock.acquire()
        self._depth += 1
        try:
            if self._depth == 1:
                fcntl.lockf(self._lock_fd, fcntl.LOCK_EX)
        except BaseException:  # The evaluator's alarm interrupted the wait.
            self.__exit__()
            raise

    def __exit__(self, *exception: object) -> None:
        self._depth -= 1
        if not self._depth:
            fcntl.lockf(self._lock_fd, fcntl.LOCK_UN)
        self._thread_lock.release()

    def send_and_receive(self, payload: bytes) -> bytes:
        """Return the reply to `payload`. Replies to requests that the evaluator abandoned are skipped."""
        # A leading newline terminates a partial line from a process that was killed.
        header = b"\n%s%d " % (self._id_prefix, next(self._request_numbers))
        if not self._write(b"%s%s\n" % (header, payload)):
            return _PROCESS_EXITED_REPLY
        received = bytearray()
        while chunk := os.read(self._reply_fd, CHUNK_BYTES):
            received += chunk
            if chunk[-1:] == b"\n":
                _, has_header, reply = received.partition(header)
                if has_header:
                    return bytes(reply.partition(b"\n")[0])
        return _PROCESS_EXITED_REPLY

    def _write(self, line: Any) -> bool:
        """Write `line`, or return False if the candidate has exited."""
        while True:
            try:
                written = os.write(self._request_fd, line)
            except BlockingIOError:
                written = 0
            if written == len(line):
                return True
            line = memoryview(line)[written:]
            # The candidate may be blocked on the reply to an abandoned request.
            readable, _, _ = select.select([self._reply_fd], [self._request_fd], [])
            if readable and not os.read(self._reply_fd, CHUNK_BYTES):
                return False
