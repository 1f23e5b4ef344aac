"""Capture a child process's stdout and stderr up to a limit, instead of writing them to the terminal."""

import fcntl
import os
import selectors
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from terrarium._util.paths import PACKAGE_DIRECTORY
from terrarium.limits import FEEDBACK_BYTES, LOG_BYTES

PIPE_BYTES = 1 << 20


def append_to_log(path: Path, data: bytes) -> None:
    """Append `data` to the file `path`, up to a total of `LOG_BYTES`."""
    with suppress(OSError):
        path.parent.mkdir(exist_ok=True)
        with path.open("ab") as log:
            log.write(data[: max(LOG_BYTES - log.tell(), 0)])


def redirect_to_log(path: Path) -> Callable[[], None]:
    return forward_output(partial(append_to_log, path))


def forward_output(write: Callable[[bytes], None]) -> Callable[[], None]:
    """Pass this process's output to `write`. Return a function that flushes it."""
    source, sink = os.pipe()
    _redirect_output(sink)
    os.close(sink)

    def copy_output() -> None:
        while data := os.read(source, 1 << 16):
            write(data)

    thread = threading.Thread(target=copy_output, daemon=True)
    thread.start()

    def finish_log() -> None:
        _redirect_output(os.open(os.devnull, os.O_WRONLY))
        thread.join(0.2)  # A process that the child started may still hold the pipe.

    return finish_log


class _HeadTailBuffer:
    """The head and the tail of a pipe's data, which together fit in an evaluation's feedback."""

    HEAD, TAIL = FEEDBACK_BYTES // 2, FEEDBACK_BYTES // 5

    def __init__(self, source: int) -> None:
        self._source, self._lock = source, threading.Lock()
        self._buffer, self._dropped_bytes = bytearray(), 0
        os.set_blocking(source, False)

    def read_until_closed(self) -> None:
        """Read until the last writer, which may be a child process, closes the pipe."""
        with selectors.DefaultSelector() as selector:
            selector.register(self._source, selectors.EVENT_READ)
            while self._source >= 0:
                selector.select()
                with self._lock:
                    if not self._read():
                        os.close(self._source)
                        self._source = -1

    def get_text(self) -> str:
        with self._lock:
            if self._source >= 0:
                self._read()
            gap = f"\n[... {self._dropped_bytes} bytes cut ...]\n" if self._dropped_bytes else ""
            data = self._buffer[: self.HEAD] + gap.encode() + self._buffer[self.HEAD :]
            return data.decode(errors="replace")

    def _read(self) -> bool:
        """Read the available data. Return False at end of file."""
        try:
            data = os.read(self._source, PIPE_BYTES)
        except BlockingIOError:
            return True
        self._buffer += data
        excess = max(len(self._buffer) - self.HEAD - self.TAIL, 0)
        del self._buffer[self.HEAD : self.HEAD + excess]
        self._dropped_bytes += excess
        return bool(data)


@contextmanager
def capture_output() -> Iterator[Callable[[], str]]:
    """Capture all output, including that of C code and subprocesses. Yield a function that returns it."""
    saved_stdout = os.dup(1)
    source, sink = os.pipe()
    with suppress(AttributeError, OSError):  # C code that holds the GIL blocks when the pipe is full.
        fcntl.fcntl(sink, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
    buffer = _HeadTailBuffer(source)
    threading.Thread(target=buffer.read_until_closed, daemon=True).start()

    def read_output() -> str:
        sys.stdout.flush()
        sys.stderr.flush()
        return buffer.get_text()

    _redirect_output(sink)
    os.close(sink)
    try:
        yield read_output
    finally:
        _redirect_output(saved_stdout)
        os.close(saved_stdout)


def describe_exception(error: BaseException, *, include_internal: bool = False, source: bool = False) -> str:
    """Format `error` and its innermost frames, with file names but no directories.

    `source` adds each frame's line of code, which feedback must never contain.
    """
    # Terrarium's frames are excluded by default: they would make prompts change with every release.
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if include_internal or not _is_internal_frame(frame)
    ][-6:]
    stack = "".join(
        f"\n  {Path(frame.filename).name}:{frame.lineno} in {frame.name}"
        + (f"\n    {frame.line}" if source and frame.line else "")
        for frame in frames
    )
    return f"{type(error).__name__}: {error}{stack}".encode(errors="replace").decode()


def _is_internal_frame(frame: traceback.FrameSummary) -> bool:
    path = Path(frame.filename)
    if not path.is_relative_to(PACKAGE_DIRECTORY):
        return False
    return path.relative_to(PACKAGE_DIRECTORY).parts[0] not in ("engines", "tasks")


def _redirect_output(descriptor: int) -> None:
    for stream, number in ((sys.stdout, 1), (sys.stderr, 2)):
        with suppress(ValueError, OSError):
            stream.flush()
        os.dup2(descriptor, number)
