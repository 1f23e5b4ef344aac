"""Monitor a job's programs until they exit, and kill all remaining processes."""

import os
import re
import select
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from . import channel, confinement, directories, fork_servers, meter, protocol
from .deadlock import DeadlockDetector
from .program import RunningProgram
from .protocol import MB

SAMPLE_SECONDS = 0.025
MAX_STEP_SECONDS = 0.25  # A longer step means that the sandbox or the machine was suspended.
MAX_DISCARDED_BYTES = 1 << 16
CORES = sorted(os.sched_getaffinity(0))


class JobMonitor:
    """Every process belongs to `main`, except the one process of a trusted `interactor`."""

    def __init__(self, main: RunningProgram, interactor: RunningProgram | None, core: int) -> None:
        assigned_core = core if core in CORES else CORES[core % len(CORES)]
        confinement.set_affinity([assigned_core])  # The programs inherit the affinity.
        self.main, self.interactor = main, interactor
        self.programs = [main, interactor] if interactor else [main]
        self.poller = select.poll()
        self.handlers: dict[int, Callable[[], object]] = {}
        self.clock_running = True
        self.starved = False
        self.disk_at_start = directories.measure_disk_usage()
        self._elapsed = self._elapsed_at_sample = 0.0
        self._discarded_bytes = 0
        self._deadlock = DeadlockDetector()
        self._queued_at_start = meter.read_schedstat("1")[1]
        self._last_sample_time = self._last_step_time = time.monotonic()

    def register(self, fd: int, handler: Callable[[], object], event: int = select.POLLIN) -> None:
        self.handlers[fd] = handler
        self.poller.register(fd, event)

    def unregister(self, fd: int) -> None:
        if self.handlers.pop(fd, None):
            self.poller.unregister(fd)

    def run(self, after_step: Callable[[], None] = lambda: None) -> None:
        if 0 not in self.handlers:
            self.register(0, channel.receive_message)  # Exits if the host disconnects.
        for program in self.programs:
            self.register(program.pidfd, self._collect_exited)
            for pipe in program.pipes:
                self.register(pipe, partial(self._drain, program, pipe))
        while any(program.exit_code is None for program in self.programs):
            ready = self.poller.poll(SAMPLE_SECONDS * 1000)
            now = time.monotonic()
            if self.clock_running:
                self._elapsed += min(now - self._last_step_time, MAX_STEP_SECONDS)
            self._last_step_time = now
            for fd, _ in ready:
                if fd in self.handlers:
                    self.handlers[fd]()
            if now - self._last_sample_time >= SAMPLE_SECONDS:
                self._sample()
                self._last_sample_time = time.monotonic()
            after_step()
        self._kill_all()
        self.handlers.clear()  # A reference cycle would retain the output, and raise the next program's peak.
        self.main.disk_bytes = max(
            self.main.disk_bytes, directories.measure_disk_usage() - self.disk_at_start
        )
        for program in self.programs:
            program.meter.cpu = max(program.meter.cpu, program.meter.reaped_cpu)

    def _kill_all(self) -> None:
        # A blocking wait would also wait for the fork servers, so poll while any exist.
        while fork_servers.get_server_pids() and fork_servers.list_job_processes():
            fork_servers.kill_job_processes()
            time.sleep(0.0002)
            self._collect_exited()
        if not fork_servers.get_server_pids():
            fork_servers.kill_job_processes()
            self._collect_exited(0)

    def _drain(self, program: RunningProgram, pipe: int) -> None:
        if not program.drain(pipe):
            self.unregister(pipe)
        if program.exceeded_limit:
            self.stop(program)

    def _list_pids(self, program: RunningProgram) -> list[int]:
        if program is self.interactor:
            return [program.pid]
        interactor_pid = (
            self.interactor.pid if self.interactor and self.interactor.exit_code is None else None
        )
        return [pid for pid in fork_servers.list_job_processes() if pid != interactor_pid]

    def stop(self, program: RunningProgram) -> None:
        if program is self.interactor and program.exit_code is not None:
            return
        if not self.interactor:
            fork_servers.kill_job_processes()
            return
        for pid in self._list_pids(program):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def _collect_exited(self, flags: int = os.WNOHANG) -> None:
        with suppress(ChildProcessError):
            while True:
                pid, status, usage = os.wait4(-1, flags)
                if not pid:
                    break
                if pid in fork_servers.get_server_pids():
                    fork_servers.remove_server(pid)
                    continue
                owner = self.interactor if self.interactor and pid == self.interactor.pid else self.main
                owner.meter.reaped_cpu += usage.ru_utime + usage.ru_stime
                owner.meter.memory = max(owner.meter.memory, usage.ru_maxrss * 1024)
                if pid == owner.pid and owner.exit_code is None:
                    owner.exit_code = os.waitstatus_to_exitcode(status)
                    # A wait for the core is reported late, so only a sample may declare the limit exceeded.
                    if not owner.exceeded_limit:
                        owner.wall_seconds = min(self._compute_wall_seconds(), owner.limits["wall_seconds"])
                    self.unregister(owner.pidfd)
                    if owner.stdin_reader:
                        self.register(owner.stdin_reader, partial(self._discard_input, owner))

    def _discard_input(self, program: RunningProgram) -> None:
        """Discard limited input for a `program` that has exited, so that SIGPIPE is deterministic."""
        assert program.stdin_reader
        try:
            chunk = os.read(program.stdin_reader, MAX_DISCARDED_BYTES)
        except BlockingIOError:  # A child of the program read it first.
            return
        self._discarded_bytes += len(chunk)
        if not chunk or self._discarded_bytes > MAX_DISCARDED_BYTES:
            self.unregister(program.stdin_reader)
            os.close(program.stdin_reader)
            program.stdin_reader = None

    def _compute_wall_seconds(self) -> float:
        """Return the elapsed time, minus the time spent waiting for a core."""
        supervisor_queued = meter.read_schedstat("1")[1] - self._queued_at_start
        queued = supervisor_queued + sum(program.meter.queued for program in self.programs)
        return max(0, self._elapsed - queued)

    def _sample(self) -> None:
        confinement.set_affinity(CORES)  # Otherwise a program with many processes could starve the monitor.
        self._collect_exited()
        self.main.disk_bytes = max(0, directories.measure_disk_usage() - self.disk_at_start)
        live = [program for program in self.programs if program.exit_code is None]
        interval = self._elapsed - self._elapsed_at_sample
        self._elapsed_at_sample = self._elapsed
        for program in live:
            memory_limit = program.limits["memory_mb"] * MB
            program.meter.sample(self._list_pids(program), interval, program.disk_bytes, memory_limit)
        for program in live:
            program.wall_seconds = self._compute_wall_seconds()
            if self._elapsed > protocol.compute_starvation_timeout(program.limits["wall_seconds"]):
                self.starved = True
            if program.check_limits() or self.starved:
                self.stop(program)
        if self.main not in live or self._is_interaction_failed():
            self.stop(self.main)

    def _is_interaction_failed(self) -> bool:
        """Return whether the interactor has failed without credit, or is deadlocked with `main`."""
        main, interactor = self.main, self.interactor
        if not interactor or interactor.exit_code == 0:
            return False
        if interactor.exit_code is not None:
            output_drained = not interactor.pipes.keys() & self.handlers.keys()
            return output_drained and not re.search(
                interactor.spec["credit_pattern"].encode(), interactor.stderr
            )
        if interactor.spec["uses_timers"]:
            return False
        if self._deadlock.is_deadlocked(main.pid, interactor.pid, main.wall_seconds):
            main.exceeded_limit = main.exceeded_limit or "time"
            return True
        return False
