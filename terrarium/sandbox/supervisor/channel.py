"""The supervisor's end of its connection. If the host disconnects, it exits, which kills its jobs."""

import os

from . import protocol

CHUNK_BYTES = 1 << 18


def read_exactly(size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        chunk = os.read(0, size - len(data))
        if not chunk:
            os._exit(0)
        data += chunk
    return bytes(data)


def read_into(fd: int, size: int) -> None:
    # Copy in chunks, because the supervisor's memory use is a lower bound on every program's reported peak.
    for start in range(0, size, CHUNK_BYTES):
        write_all(fd, read_exactly(min(CHUNK_BYTES, size - start)))


def write_all(fd: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(fd, view) :]


def receive_message() -> protocol.Message:
    return protocol.decode_message(read_exactly)


def send_message(message: protocol.Message, *parts: bytes) -> None:
    write_all(1, b"".join([protocol.encode_message(message), *parts]))
