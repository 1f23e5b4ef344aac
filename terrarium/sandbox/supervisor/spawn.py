"""Start a program without forking Python: the supervisor temporarily sets the limits that it inherits."""

import errno
import fcntl
import math
import os
import resource
import signal
from contextlib import suppress

from . import confinement, directories, fork_servers, meter
from .protocol import MB, Message

ENVIRONMENT = {
    "PATH": "/opt/terrarium:/usr/bin:/bin",
    "HOME": directories.HOME,
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "PYTHONHASHSEED": "0",
    "PYTHONDONTWRITEBYTECODE": "1",
}
SYSTEM_ERRORS = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EIO, errno.ENOTCONN)
ERROR_COMMAND = ["/bin/sh", "-c", 'printf "%s\\n" "$0" >&2; exit 127']


def _compute_rlimits(spec: Message, max_file_bytes: float, other_process_count: int) -> dict[int, float]:
    limits = spec["limits"]
    rlimits = {
        resource.RLIMIT_NPROC: limits["processes"] + other_process_count,
        resource.RLIMIT_STACK: limits["stack_mb"] * MB,
        # These three are only a fallback. The meter decides whether a limit was exceeded.
        resource.RLIMIT_FSIZE: max_file_bytes + spec["input_bytes"] + 1,
        resource.RLIMIT_CPU: math.ceil(limits["cpu_seconds"]) + 2,
        resource.RLIMIT_DATA: (limits["memory_mb"] + 8192) * MB,
    }
    if limits["address_space_mb"]:
        rlimits[resource.RLIMIT_AS] = limits["address_space_mb"] * MB
    return rlimits


def _clamp_limit(value: float, hard_limit: int) -> int:
    return int(min(value, 1 << 62 if hard_limit == resource.RLIM_INFINITY else hard_limit))


def _spawn_process(argv: list[str], environment: dict[str, str], fds: list[int]) -> int:
    os.putenv("PATH", environment["PATH"])
    return os.posix_spawnp(
        argv[0],
        argv,
        environment,
        file_actions=[(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(fds)],
        setsid=True,
        setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
    )


def preload_modules(spec: Message) -> None:
    """Import the modules `spec["preload"]` in a fork server, so that the program is not charged the time."""

    def spawn_server(argv: list[str], fds: list[int]) -> int:
        copies = _copy_fds(fds)
        os.chdir("/")
        pid = _spawn_process(argv, ENVIRONMENT | spec["environment"], copies)
        for fd in copies:
            os.close(fd)
        return pid

    fork_servers.ensure_server(spec, spawn_server)


def _copy_fds(fds: list[int]) -> list[int]:
    """Duplicate `fds` to numbers that cannot collide with their target numbers, 0 to len(fds) - 1."""
    return [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, len(fds)) for fd in fds]


def _fork_program(spec: Message, fds: list[int], directory: str, rlimits: dict[int, float]) -> int:
    confinement.set_affinity(os.sched_getaffinity(0), fork_servers.get_server_pid(spec))
    pid, release = fork_servers.fork_program(spec, fds, directory)
    for kind, value in rlimits.items():
        hard_limit = resource.getrlimit(kind)[1]
        limit = _clamp_limit(value, hard_limit)
        confinement.set_limit(pid, kind, limit, hard_limit if kind == resource.RLIMIT_STACK else limit)
    os.write(release, b"!")
    for fd in [*fds, release]:
        os.close(fd)
    return pid


def spawn_program(
    spec: Message, fds: list[int], directory: str, max_file_bytes: float, other_process_count: int
) -> int:
    """Start the program `spec` with `fds` as descriptors 0, 1, 2, ..., close them, and return its pid."""
    rlimits = _compute_rlimits(
        spec, max_file_bytes, other_process_count + len(fork_servers.get_server_pids())
    )
    if spec["preload"]:
        return _fork_program(spec, fds, directory, rlimits)
    copies = _copy_fds(fds)
    default_rlimits = {kind: resource.getrlimit(kind) for kind in rlimits}
    inherited = {kind: value for kind, value in rlimits.items() if kind != resource.RLIMIT_CPU}
    if resource.RLIMIT_AS in inherited:  # The supervisor's address space must also fit.
        inherited[resource.RLIMIT_AS] = max(
            rlimits[resource.RLIMIT_AS], meter.get_address_space_size() + 4 * MB
        )
    os.chdir(directory)
    meter.reset_peak_memory()
    for kind, value in inherited.items():
        hard_limit = default_rlimits[kind][1]
        confinement.set_limit(0, kind, _clamp_limit(value, hard_limit), hard_limit)
    try:
        pid = _spawn_process(spec["argv"], ENVIRONMENT | spec["environment"], copies)
    except OSError as error:
        if error.errno in SYSTEM_ERRORS:
            raise
        pid = _spawn_process(
            [*ERROR_COMMAND, f"{spec['argv'][0][:200]}: {error.strerror}"], ENVIRONMENT, copies
        )
    for kind, value in rlimits.items():
        confinement.set_limit(0, kind, *default_rlimits[kind])
        if kind != resource.RLIMIT_STACK:  # Compilers and solutions may raise their stack limit.
            limit = _clamp_limit(value, default_rlimits[kind][1])
            with suppress(PermissionError):  # The program has already set a lower limit.
                confinement.set_limit(pid, kind, limit, limit)
    for fd in fds + copies:
        os.close(fd)
    return pid
