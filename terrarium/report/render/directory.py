"""A report's output directory. Files are replaced atomically, and only report files are ever removed."""

import hashlib
import json
import re
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path

MANIFEST = ".report-files.json"


class ReportDirectory:
    """Writes one report's files, and lists them in a manifest so the next report can remove stale ones."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.written: set[str] = set()

    def write(self, name: str, content: str | bytes) -> None:
        self.written.add(name)
        self._replace_file(self.path / name, content.encode() if isinstance(content, str) else content)

    def reuse(self, name: str) -> bool:
        """Add the file `name` to the manifest if it exists, and return whether it does."""
        if exists := (self.path / name).is_file():
            self.written.add(name)
        return exists

    def close(self, *, retained_prefixes: tuple[str, ...] = ()) -> None:
        """Delete stale files, except those under `retained_prefixes`, and write the manifest."""
        stale = self._read_manifest() - self.written
        retained = {name for name in stale if name.startswith(retained_prefixes)}
        root = self.path.resolve()
        for name in stale - retained:
            # The manifest is untrusted input, because the directory may come from another user.
            file = (root / name).resolve()
            if (
                file.is_relative_to(root)
                and file.is_file()
                and _REPORT_FILE_PATTERN.fullmatch(file.relative_to(root).as_posix())
            ):
                file.unlink()
                with suppress(OSError):
                    for parent in file.relative_to(root).parents[:-1]:
                        (root / parent).rmdir()
        self._replace_file(
            self.path / MANIFEST, json.dumps(sorted(self.written | retained), indent=0).encode()
        )

    def _read_manifest(self) -> set[str]:
        try:
            return set(map(str, json.loads((self.path / MANIFEST).read_bytes())))
        except (FileNotFoundError, ValueError, TypeError):
            return set()

    @staticmethod
    def _replace_file(path: Path, content: bytes) -> None:
        if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_file = path.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            temporary_file.write_bytes(content)
            temporary_file.replace(path)
        finally:
            temporary_file.unlink(missing_ok=True)


_REPORT_FILE_PATTERN = re.compile(r"(best|details|figures|tables)/.+|submissions/[^/]+\.html|\w+\.csv")


def make_file_names(names: list[str]) -> dict[str, str]:
    """Map each of `names` to a safe file name that is unique even on a case-insensitive file system."""
    sanitized = {name: re.sub(r"[^\w.-]", "_", name)[:60].lstrip(".-") for name in names}
    name_counts = Counter(text.casefold() for text in sanitized.values())
    return {
        name: text if text and name_counts[text.casefold()] == 1 else f"{text}_{_hash_name(name)}"
        for name, text in sanitized.items()
    }


def _hash_name(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:8]
