"""A process that imports slow packages once, and forks for each program that uses them.

It is separate from the supervisor and never receives a job's data, so forks have no state from earlier jobs.
"""

import ctypes
import fcntl
import gc
import json
import os
import socket
import sys
import traceback
from contextlib import suppress

SET_DUMPABLE = 4
MAX_FDS = 64
CONTROL_FD = 3

_prctl = ctypes.CDLL(None).prctl


def serve_requests(modules: list[str]) -> tuple[bytes, list[int]]:
    """Return only in a new child, with its request and descriptors."""
    _prctl(SET_DUMPABLE, 0, 0, 0, 0)  # Programs run as the same user, and must not access this memory.
    for module in modules:
        with suppress(Exception):  # The program gets the same error if it imports the module.
            __import__(module)
    gc.freeze()
    control = socket.socket(fileno=CONTROL_FD)
    control.send(b"ready")
    while True:
        request, fds, _, _ = socket.recv_fds(control, 1 << 16, MAX_FDS)
        if not request:
            os._exit(0)
        if not fds:
            control.send(b"ready")
            continue
        intermediate_pid = os.fork()
        if not intermediate_pid:
            # Forking twice makes the program a child of the supervisor, which reaps and measures it.
            program_pid = os.fork()
            if not program_pid:
                control.close()
                return request, fds
            control.send(str(program_pid).encode())
            os._exit(0)
        for fd in fds:
            os.close(fd)
        os.waitpid(intermediate_pid, 0)
        control.send(b"done")


def initialize_child(request: bytes, fds: list[int]) -> None:
    """Give this process the descriptors, environment and arguments of a newly started `python SCRIPT`."""
    _prctl(SET_DUMPABLE, 1, 0, 0, 0)
    os.setsid()
    if not os.read(fds.pop(), 1):  # Wait until the supervisor has set the limits.
        os._exit(1)
    for number, fd in enumerate([fcntl.fcntl(fd, fcntl.F_DUPFD, MAX_FDS) for fd in fds]):
        os.dup2(fd, number)
    os.closerange(len(fds), 4 * MAX_FDS)
    argv, environment, directory = json.loads(request)
    os.environ.update(environment)
    os.chdir(directory)
    sys.argv = argv[1:]
    sys.path[0] = directory
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()  # Otherwise every fork would draw the same numbers.


def main() -> None:
    initialize_child(*serve_requests(sys.argv[1:]))
    script = sys.modules["__main__"] = type(sys)("__main__")
    script.__file__, status = sys.argv[0], 0
    try:
        with open(sys.argv[0], "rb") as file:  # noqa: PTH123
            exec(compile(file.read(), sys.argv[0], "exec"), vars(script))

    except SystemExit as exit_request:
        status = (
            exit_request.code if isinstance(exit_request.code, int) else int(exit_request.code is not None)
        )
    except BaseException:
        traceback.print_exc()
        status = 1
    with suppress(OSError, ValueError):
        sys.stdout.flush()
    os._exit(status)  # Unloading the packages would take longer than the fork did.


if __name__ == "__main__":
    main()
