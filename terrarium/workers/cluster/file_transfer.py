"""Send a task's files to a worker, which caches each by its hash and so receives it once."""

import asyncio
import hashlib
import io
import os
import shutil
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cloudpickle

from terrarium._util import paths
from terrarium.errors import Outage
from terrarium.workers.file_copies import map_under_root
from terrarium.workers.launcher import Child

CHUNK_BYTES = 4 << 20

Manifest = dict[Path, str]


def serialize_evaluator(evaluator: object, root: Path) -> bytes:
    """Pickle an evaluator with each of its paths moved under `root`."""

    class PathPickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, Path):
                return Path, (str(map_under_root(root, value)),)
            return super().reducer_override(value)

    buffer = io.BytesIO()
    PathPickler(buffer).dump(evaluator)
    return buffer.getvalue()


async def send_files(child: Child, manifest: Manifest) -> bool:
    """Send the chunks that `child`, which runs `receive_files`, requests. Return whether it finished."""
    request = await child.receive()
    while isinstance(request, tuple):
        file, offset = request
        child.send(await asyncio.to_thread(_read_chunk, file, offset) if file in manifest else b"")
        request = await child.receive()
    if isinstance(request, str):
        raise Outage(request)
    return request is True


def _read_chunk(file: Path, offset: int) -> bytes:
    with file.open("rb") as stream:
        stream.seek(offset)
        return stream.read(CHUNK_BYTES)


def receive_files(channel: Connection, manifest: Manifest, root: Path) -> None:
    store = paths.get_cache_directory("cluster/files")
    try:
        root.mkdir(exist_ok=True)
        for file, hash in manifest.items():
            if not (store / hash).exists():
                _fetch_file(channel, file, root / f"{os.getpid()}.partial", store / hash)
            map_under_root(root, file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(store / hash, map_under_root(root, file))  # Not a link: an evaluator may write to it.
    except OSError as error:
        channel.send(f"a worker cannot store a task's files: {error}")
    else:
        channel.send(True)


def _fetch_file(channel: Connection, file: Path, partial_path: Path, cache_path: Path) -> None:
    hasher = hashlib.sha256()
    with partial_path.open("wb") as stream:
        while True:
            channel.send((file, stream.tell()))
            chunk = channel.recv()
            stream.write(chunk)
            hasher.update(chunk)
            if len(chunk) < CHUNK_BYTES:
                break
        stream.flush()
        os.fsync(stream.fileno())
    if hasher.hexdigest() != cache_path.name:
        raise OSError(f"{file.name} has changed since the sweep began")
    partial_path.chmod(0o755)
    partial_path.replace(cache_path)
