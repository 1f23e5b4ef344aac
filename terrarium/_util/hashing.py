"""Content hashes, and random seeds derived from them."""

import hashlib
from pathlib import Path

import orjson

from terrarium._util import paths
from terrarium.errors import UsageError

MIN_CACHED_BYTES = 1 << 20


def compute_digest(*parts: object) -> bytes:
    text = orjson.dumps(parts, option=orjson.OPT_SORT_KEYS, default=bytes.hex)
    return hashlib.sha256(text).digest()[:16]


def derive_seed(*parts: object) -> int:
    """Return a seed of 31 bits, which every provider and random generator accepts."""
    return int.from_bytes(compute_digest(*parts)[:4]) >> 1


def hash_file(file: Path) -> str | None:
    """Return the SHA-256 of `file`, or None if it does not exist. A large file's hash is cached."""
    if not file.is_file():
        return None
    file_stat, cache_entry = file.stat(), None
    if file_stat.st_size >= MIN_CACHED_BYTES:
        cache_key = repr((file.absolute(), file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ctime_ns))
        cache_entry = paths.get_cache_directory("digests") / hashlib.sha256(cache_key.encode()).hexdigest()
        cached_hash = cache_entry.read_text() if cache_entry.exists() else ""
        if len(cached_hash) == 64:
            return cached_hash
    try:
        with file.open("rb") as stream:
            hex_digest = hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    if cache_entry:
        cache_entry.write_text(hex_digest)
    return hex_digest
