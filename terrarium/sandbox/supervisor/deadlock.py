"""Detect a deadlock between a program and its interactor."""

from . import confinement, fork_servers, meter

MIN_IDLE_SECONDS = 0.5  # An interactor may also block briefly on the file system.
READ_AND_WRITE = {
    str(syscall_number[confinement.ARCHITECTURE_INDEX]).encode()
    for syscall_number in [(0, 63), (1, 64), (19, 65), (20, 66)]
}
STATE, THREADS, SIGNAL_HANDLERS = 0, 17, 31


def _is_sleeping(pid: int) -> bool:
    fields = meter.read_stat(pid)
    return (fields[STATE], fields[THREADS], fields[SIGNAL_HANDLERS]) == (b"S", b"1", b"0")


class DeadlockDetector:
    def __init__(self) -> None:
        self._idle_since = 0.0
        self._last_times: object = None

    def is_deadlocked(self, main: int, interactor: int, now: float) -> bool:
        try:
            times = [meter.read_schedstat(str(pid)) for pid in (main, interactor)]
            if times != self._last_times or not all(run_seconds for run_seconds, _ in times):
                self._last_times, self._idle_since = times, now
            if now - self._idle_since < MIN_IDLE_SECONDS or len(fork_servers.list_job_processes()) != 2:
                return False
            syscall_number, fd = meter.read_proc_file(f"/proc/{main}/syscall").split()[:2]
            return (
                syscall_number in READ_AND_WRITE
                and fd in (b"0x0", b"0x1")
                and _is_sleeping(main)
                and _is_sleeping(interactor)
            )
        except (
            OSError,
            ValueError,
            IndexError,
        ):  # The process is running or has ended, or /proc denies access.
            return False
