"""Measure the resource use of running processes, from /proc."""

import os
from contextlib import suppress
from functools import cache

TICKS = os.sysconf("SC_CLK_TCK")
PAGE = os.sysconf("SC_PAGE_SIZE")


def read_proc_file(path: str) -> bytes:
    fd = os.open(path, os.O_RDONLY)
    try:
        return os.read(fd, 4096)
    finally:
        os.close(fd)


@cache
def open_peak_memory_file() -> int:
    """Open the file that resets the peak memory. This must precede `confinement.isolate_supervisor`."""
    return os.open("/proc/self/clear_refs", os.O_WRONLY)


def reset_peak_memory() -> None:
    """Reset this process's peak memory, which a new program inherits."""
    os.write(open_peak_memory_file(), b"5")


def get_address_space_size() -> int:
    return int(read_proc_file("/proc/self/statm").split()[0]) * PAGE


def _list_ids(path: str) -> list[int]:
    return [int(name) for name in os.listdir(path) if name.isdigit()]  # noqa: PTH208


def list_processes() -> list[int]:
    return [pid for pid in _list_ids("/proc") if pid != 1]


def read_stat(pid: int) -> list[bytes]:
    """Return the fields of /proc/PID/stat, starting at the state."""
    return read_proc_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def read_schedstat(task: str) -> tuple[float, float]:
    """Return the seconds that the thread `task` has run, and the seconds that it has waited for a core."""
    try:
        run_nanoseconds, queued, _ = read_proc_file(f"/proc/{task}/schedstat").split()
    except FileNotFoundError:
        return 0, 0
    return int(run_nanoseconds) / 1e9, int(queued) / 1e9


def _read_proportional_size(task: str, resident: int) -> int:
    try:
        return int(read_proc_file(f"/proc/{task}/smaps_rollup").split(b"Pss:")[1].split()[0]) * 1024
    except (FileNotFoundError, ProcessLookupError, IndexError):
        return 0
    except PermissionError:
        return resident


class Meter:
    """Running totals for one program and its descendants."""

    def __init__(self) -> None:
        self.reaped_cpu = 0.0
        self.cpu = 0.0
        self.queued = 0.0
        self.memory = 0
        self._cpu_by_pid: dict[int, float] = {}  # Retains the time of children that are never waited for.
        self._queued: dict[int, float] = {}
        self._ready: dict[int, tuple[float, float] | None] = {}

    def _measure_queue_time(self, pid: int, thread: int, ready: bool, interval: float) -> float:
        previous_queued = self._queued.get(thread, 0)
        now = read_schedstat(f"{pid}/task/{thread}")
        # The kernel reports a wait only after it has ended.
        still_waiting = ready and self._ready.get(thread) == now
        self._ready[thread] = now if ready else None
        self._queued[thread] = previous_queued + interval if still_waiting else max(previous_queued, now[1])
        return self._queued[thread] - previous_queued

    def sample(self, pids: list[int], interval: float, file_bytes: int, memory_limit: float) -> None:
        live_cpu = max_queued = 0.0
        sizes: dict[str, int] = {}
        blocked = set()
        for pid in pids:
            with suppress(FileNotFoundError, ProcessLookupError, IndexError):
                fields = read_stat(pid)
                self._cpu_by_pid[pid] = (int(fields[11]) + int(fields[12])) / TICKS
                live_cpu += sum(map(int, fields[11:15])) / TICKS
                threads = _list_ids(f"/proc/{pid}/task")
                # Use the last thread, because a main thread that has exited reports no memory.
                task = f"{pid}/task/{threads[-1]}"
                sizes[task] = int(read_proc_file(f"/proc/{task}/statm").split()[1]) * PAGE
                if fields[0] == b"D":
                    blocked.add(task)
                for thread in threads:
                    ready = thread == pid and fields[0] == b"R"
                    max_queued = max(max_queued, self._measure_queue_time(pid, thread, ready, interval))
        # A parent that is blocked in vfork shows the same memory as its child.
        running = {size for task, size in sizes.items() if task not in blocked}
        sizes = {task: size for task, size in sizes.items() if task not in blocked or size not in running}
        memory = sum(sizes.values())
        if len(sizes) > 1 and memory + file_bytes > memory_limit:  # Slower, but counts shared pages once.
            memory = sum(_read_proportional_size(task, size) for task, size in sizes.items())
        self.memory = max(self.memory, memory + file_bytes)
        self.cpu = max(self.reaped_cpu + live_cpu, sum(self._cpu_by_pid.values()))
        self.queued += max_queued
