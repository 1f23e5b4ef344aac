"""Multiplex byte streams over one Dask connection, which is dropped if its heartbeats stop."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from typing import Any

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Opener = Callable[[bytes], Awaitable[tuple[Streams, Callable[[], object]]]]
"""Opens the streams for a request from the peer. Returns them, with a function that closes them."""

CHUNK_BYTES = 1 << 18


class Link:
    def __init__(self, comm: Any, opener: Opener, heartbeat_timeout: float, first_id: int) -> None:
        """`first_id` is 0 on one end and 1 on the other, so that their stream ids never collide."""
        self.lost = False
        self.on_loss: Callable[[], None] = lambda: None
        self._comm, self._opener, self._heartbeat_timeout = comm, opener, heartbeat_timeout
        self._ids = count(first_id, 2)
        self._outbox: asyncio.Queue[tuple[str, int, bytes]] = asyncio.Queue()
        self._inboxes: dict[int, asyncio.Queue[bytes]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        """Dispatch messages until the link is lost, and then close every stream."""
        self._spawn(self._write())
        self._spawn(self._send_heartbeats())
        try:
            with suppress(OSError):
                while True:
                    async with asyncio.timeout(self._heartbeat_timeout):
                        messages = await self._comm.read()
                    for kind, id, data in messages:
                        self._dispatch(kind, id, data)
        finally:
            self.drop()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def drop(self) -> None:
        if not self.lost:
            self.lost = True
            self.on_loss()
            self._comm.abort()
            for inbox in self._inboxes.values():
                inbox.put_nowait(b"")

    def open(self, request: bytes, streams: Streams) -> None:
        """Connect `streams` to the streams that the peer opens for `request`."""
        if self.lost:
            streams[1].close()
            return
        id = next(self._ids)
        self._inboxes[id] = asyncio.Queue()
        self._outbox.put_nowait(("open", id, request))
        self._spawn(self._forward(id, *streams))

    async def is_responsive(self) -> bool:
        """Ping the peer, and wait until it replies or the link is lost."""
        if not self.lost:
            id = next(self._ids)
            self._inboxes[id] = asyncio.Queue()
            self._outbox.put_nowait(("ping", id, b""))
            await self._inboxes[id].get()
            del self._inboxes[id]
        return not self.lost

    def _dispatch(self, kind: str, id: int, data: bytes) -> None:
        if kind == "ping":
            self._outbox.put_nowait(("data", id, b""))
        elif kind == "open":
            self._inboxes[id] = asyncio.Queue()
            self._spawn(self._accept(id, data))
        elif id in self._inboxes:
            self._inboxes[id].put_nowait(data)

    async def _accept(self, id: int, request: bytes) -> None:
        streams, close_stream = await self._opener(request)
        try:
            await self._forward(id, *streams)
        finally:
            close_stream()

    async def _forward(self, id: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def forward_outgoing() -> None:
            with suppress(OSError):
                while data := await reader.read(CHUNK_BYTES):
                    self._outbox.put_nowait(("data", id, data))
            self._outbox.put_nowait(("data", id, b""))
            self._inboxes[id].put_nowait(b"")

        sending = asyncio.create_task(forward_outgoing())
        try:
            while data := await self._inboxes[id].get():
                if not writer.is_closing():
                    writer.write(data)
        finally:
            sending.cancel()
            writer.close()
            del self._inboxes[id]

    async def _write(self) -> None:
        while True:
            batch = [await self._outbox.get()]
            batch += (self._outbox.get_nowait() for _ in range(min(self._outbox.qsize(), 16)))
            await self._comm.write(batch)

    async def _send_heartbeats(self) -> None:
        while True:
            self._outbox.put_nowait(("data", -1, b""))
            await asyncio.sleep(self._heartbeat_timeout / 4)

    def _spawn(self, coroutine: Awaitable[None]) -> None:
        def on_done(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and task.exception():
                self.drop()  # A machine that cannot start a process must not fail candidates.

        task = asyncio.ensure_future(coroutine)
        self._tasks.add(task)
        task.add_done_callback(on_done)
