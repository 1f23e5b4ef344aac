"""Write to the ledger, with group commits and content-addressed documents."""

import asyncio
import os
import sqlite3
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import orjson

from terrarium._util.hashing import compute_digest
from terrarium.errors import Outage
from terrarium.ledger.file import FILE_NAME, open_for_writing

GROUP_COMMIT_SECONDS = 0.004
MAX_CACHED_IDS = 50_000


class Store:
    """The single writer of a ledger. It is not thread-safe."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / FILE_NAME
        self.on_failure: Callable[[str], None] = lambda reason: None
        self._db = open_for_writing(directory)
        self._db.isolation_level = "DEFERRED"
        self._failure: str | None = None
        self._waiters: list[asyncio.Future[None]] = []
        self._expected_waiter_count = 1
        self._commit_timer: asyncio.Handle | None = None
        self._id_cache: dict[Hashable, int] = {}
        """Document and prompt ids, cached because an agent resends its full conversation with each call."""

    def execute(self, sql: str, values: Sequence[object] = ()) -> sqlite3.Cursor:
        if self._failure:
            raise Outage(self._failure)
        try:
            return self._db.execute(sql, values)
        except sqlite3.DatabaseError as error:
            raise self._fail(error) from None

    def insert(self, table: str, /, **row: object) -> int:
        return self.execute(_build_insert_statement(table, *row), tuple(row.values())).lastrowid or 0

    def update(self, table: str, id: int, /, **row: object) -> None:
        self.execute(f"UPDATE {table} SET {'=?,'.join(row)}=? WHERE id=?", (*row.values(), id))

    def put(self, value: object) -> int:
        """Return the id of the document that holds `value`."""
        hash = compute_digest(value)
        if hash not in self._id_cache:
            row = self.execute("SELECT id FROM documents WHERE hash=?", (hash,)).fetchone()
            id = row[0] if row else self.insert("documents", hash=hash, json=orjson.dumps(value).decode())
            self._cache_id(hash, id)
        return self._id_cache[hash]

    def get(self, id: int) -> Any:
        return orjson.loads(self.execute("SELECT json FROM documents WHERE id=?", (id,)).fetchone()[0])

    def put_prompt(self, messages: Iterable[object]) -> list[int]:
        """Return the id of each prefix of a conversation."""
        node, nodes = 0, []
        for message in map(self.put, messages):
            link = (node, message)
            if link not in self._id_cache:
                row = self.execute("SELECT id FROM prompts WHERE previous=? AND message=?", link).fetchone()
                id = row[0] if row else self.insert("prompts", previous=node, message=message)
                self._cache_id(link, id)
            node = self._id_cache[link]
            nodes.append(node)
        return nodes

    def commit(self) -> None:
        if self._failure:
            raise Outage(self._failure)
        try:
            self._db.commit()
        except sqlite3.DatabaseError as error:
            raise self._fail(error) from None

    async def wait_for_commit(self, *, durable: bool = False) -> None:
        """Wait until all earlier writes would survive a process kill, or with `durable` a power failure.

        A group commit waits up to `GROUP_COMMIT_SECONDS` for as many writers as the previous one had.
        """
        loop = asyncio.get_running_loop()
        waiter = loop.create_future()
        self._waiters.append(waiter)
        if len(self._waiters) == self._expected_waiter_count:
            if self._commit_timer:
                self._commit_timer.cancel()
            loop.call_soon(self._commit_group)
        elif len(self._waiters) == 1:
            self._commit_timer = loop.call_later(GROUP_COMMIT_SECONDS, self._commit_group)
        await waiter
        if durable:
            try:
                await asyncio.to_thread(_sync_file, f"{self.path}-wal")
            except OSError as error:
                raise self._fail(error) from None

    def close(self) -> None:
        try:
            self.commit()
            # Leaving WAL mode produces a single file, which can be copied or read from a read-only disk.
            self._db.execute("PRAGMA busy_timeout = 0")
            self._db.execute("PRAGMA journal_mode = DELETE")
        except (Outage, sqlite3.OperationalError):
            pass  # A reader has the file open, or the disk is full. Committed rows remain in the log.
        self._db.close()

    def _cache_id(self, key: Hashable, id: int) -> None:
        if len(self._id_cache) >= MAX_CACHED_IDS:
            self._id_cache.clear()
        self._id_cache[key] = id

    def _commit_group(self) -> None:
        waiters, self._waiters = self._waiters, []
        self._expected_waiter_count = len(waiters)
        failure = None
        try:
            self.commit()
        except Outage as error:
            failure = error
        for waiter in waiters:
            if waiter.cancelled():
                continue
            if failure:
                waiter.set_exception(failure)
            else:
                waiter.set_result(None)

    def _fail(self, error: Exception) -> Outage:
        # SQLite may have rolled back rows whose ids are still cached, so all later writes must fail.
        self._failure = f"cannot write {self.path}: {error}. All that was recorded before is safe"
        self.on_failure(self._failure)
        return Outage(self._failure)


@cache
def _build_insert_statement(table: str, *columns: str) -> str:
    return f"INSERT INTO {table} ({','.join(columns)}) VALUES ({','.join('?' * len(columns))})"


def _sync_file(path: str) -> None:
    with open(path, "rb") as log:  # noqa: PTH123
        os.fsync(log.fileno())
