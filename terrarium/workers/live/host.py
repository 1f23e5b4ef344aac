"""The base of both kinds of live worker. They have the task in memory, so only a reference is sent."""

import copy
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from terrarium.task.spec import TaskSpec
from terrarium.workers.launcher import Worker
from terrarium.workers.live import clients

_tasks: dict[int, TaskSpec] = {}


class Host(ABC):
    """Starts the workers of one task."""

    def __init__(self, task: TaskSpec) -> None:
        _tasks[id(self)] = task
        clients.record_caller_settings()

    @abstractmethod
    async def start(self, function: Callable[..., None], *arguments: Any) -> Worker: ...

    def pack(self, example: str | None = None) -> bytes:
        """Return a pickle that loads in a worker as the evaluator, or as a copy of `example` if given."""
        return pickle.dumps(_Reference(id(self), example))

    def close(self) -> None:
        del _tasks[id(self)]


@dataclass
class _Reference:
    host: int
    example: str | None

    def __reduce__(self) -> tuple[Any, ...]:
        return _resolve_reference, (self.host, self.example)


def _resolve_reference(host: int, example: str | None) -> Any:
    task = _tasks[host]
    return copy.deepcopy(task.get_example(example)) if example else task.evaluator
