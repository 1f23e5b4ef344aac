"""Child processes that never outlive the sweep."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO


@contextmanager
def spawn_child(
    module: str, *arguments: str, environment: Mapping[str, str], log: IO[bytes] | int | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Run `module`, which calls `attach_to_parent` first, until the block ends."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", module, str(os.getpid()), *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=log,
        env={**environment, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        # Isolate it from SIGINT. A new session would cancel its low priority under Linux autogroups.
        process_group=0,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def attach_to_parent() -> list[str]:
    """Make this child process exit when its parent does, and return its arguments."""
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # A progress bar is drawn from a background group.
    threading.Thread(target=_exit_with_parent, args=(int(sys.argv[1]),), daemon=True).start()
    return sys.argv[2:]


def _exit_with_parent(parent: int) -> None:
    # Poll, since the parent's forked children would keep a pipe open after it exits.
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
