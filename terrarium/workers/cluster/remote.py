"""A Dask worker as a member of the machine pool."""

import asyncio
import pickle
import socket
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from terrarium._util.hashing import compute_digest
from terrarium.task.spec import TaskSpec
from terrarium.workers.cluster import file_transfer
from terrarium.workers.cluster.link import Link
from terrarium.workers.launcher import Child
from terrarium.workers.machines import Machine


@dataclass(frozen=True)
class RemoteLauncher:
    link: Link
    kind: str

    async def start(self, function: Callable[..., None], *arguments: object) -> Child:
        local_socket, link_socket = socket.socketpair()
        request = pickle.dumps((self.kind, function, arguments))
        self.link.open(request, await asyncio.open_connection(sock=link_socket))
        return Child(*await asyncio.open_connection(sock=local_socket), release=lambda pid: None)


@dataclass(eq=False)
class RemoteMachine(Machine):
    link: Link
    directory: Path
    manifests: Mapping[str, file_transfer.Manifest]

    async def is_alive(self) -> bool:
        return await self.link.is_responsive()

    async def pack(self, task: TaskSpec) -> bytes:
        manifest = self.manifests[task.name]
        if not manifest:
            return await super().pack(task)
        root = self.directory / compute_digest(task.name).hex()
        child = await self.judges.start(file_transfer.receive_files, manifest, root)
        with closing(child.writer):
            if not await file_transfer.send_files(child, manifest):
                self.link.drop()
        return file_transfer.serialize_evaluator(task.evaluator, root)
