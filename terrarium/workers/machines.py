"""The machines that run a sweep's engines and judge workers: this one, or a cluster's."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import cloudpickle

from terrarium._util.difference import find_difference
from terrarium.errors import Outage, UsageError
from terrarium.sandbox import Setup
from terrarium.task.spec import TaskSpec
from terrarium.versioning.file_access import AccessLog
from terrarium.workers.launcher import Child

if TYPE_CHECKING:
    from terrarium.workers.engine_sandbox import EngineSandbox

MAX_MACHINE_LOSSES = 5
"""A job whose machine is lost more often than this is deferred to the next launch."""


class Starter(Protocol):
    async def start(self, function: Callable[..., None], *arguments: object) -> Child: ...


@dataclass(eq=False)
class Machine:
    engines: Starter
    judges: Starter
    url: str
    """The server's URL for processes on this machine."""
    setup: Setup | None
    logs: Path
    slots: int
    """The number of concurrent evaluations."""
    access_log: Callable[[str, Path], AccessLog] | None = field(default=None, kw_only=True)
    """Creates the log of the files that user code opens. Only the local machine has the original files."""
    engine_sandboxes: "dict[str, EngineSandbox]" = field(default_factory=dict, kw_only=True)
    """The sandbox of each engine that does not run in `engines`."""

    def create_listener(self, subject: str, base: Path | None) -> AccessLog | None:
        return self.access_log(subject, base) if self.access_log and base else None

    async def is_alive(self) -> bool:
        """Return False if the machine is lost. Its failures are then not those of an engine or candidate."""
        return True

    async def pack(self, task: TaskSpec) -> bytes:
        """Return the task's evaluator, pickled with the paths of its files on this machine."""
        pickled: bytes = cloudpickle.dumps(task.evaluator)
        return pickled


class MachinePool:
    """The currently usable machines. `select_machine` waits while there are none."""

    def __init__(self, wait_timeout: float) -> None:
        self.machines: list[Machine] = []
        self.sandbox: dict[str, str | None] | None = None
        self.on_change: Callable[[], None] = lambda: None
        self._wait_timeout = wait_timeout
        self._has_machine = asyncio.Event()
        self._halted: str | None = None

    @property
    def slots(self) -> int:
        return max(1, sum(machine.slots for machine in self.machines))

    def add(self, machine: Machine) -> None:
        """Add `machine`. Raise `UsageError` if its sandbox differs from that of the first machine."""
        sandbox = machine.setup.describe() if machine.setup else None
        mismatch = find_difference("sandbox", sandbox, self.sandbox) if self.sandbox else None
        if mismatch:
            raise UsageError(
                f"its {mismatch.path} is {mismatch.first}, but the other workers have {mismatch.second}"
            )
        self.sandbox = sandbox
        self.machines.append(machine)
        self._has_machine.set()
        self.on_change()

    def remove(self, machine: Machine) -> None:
        self.machines.remove(machine)
        if not self.machines:
            self._has_machine.clear()
        self.on_change()

    def halt(self, reason: str) -> None:
        """Make every wait for a machine raise `Outage(reason)`."""
        self._halted = reason
        self._has_machine.set()

    async def select_machine(self, load: Counter[Machine]) -> Machine:
        try:
            while not self.machines:
                if self._halted:
                    raise Outage(self._halted)
                await asyncio.wait_for(self._has_machine.wait(), self._wait_timeout)
        except TimeoutError:
            raise Outage(f"the cluster has had no usable worker for {self._wait_timeout:g} s") from None
        return min(self.machines, key=lambda machine: (load[machine] + 1) / machine.slots)
