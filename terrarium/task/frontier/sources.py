"""Find the files that a checker is built from."""

import os
import re
from functools import lru_cache
from pathlib import Path

from terrarium.task.frontier.config import Problem

INCLUDE = re.compile(
    rb'^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*include[ \t]*(?:"([^"\n\0]+)"|<(testlib\.h)>)', re.MULTILINE
)
CHECKER_FILE = "checker.cpp"


@lru_cache(maxsize=8)
def _find_includes(source: bytes) -> list[tuple[bytes, bytes]]:
    """Cached, because every problem of a checkout includes the same large testlib.h."""
    return INCLUDE.findall(source)


def find_checker_sources(problem: Problem) -> dict[str, Path]:
    """Return the checker and its transitive headers, keyed by path in the compiler's working directory.

    A header that is not found is skipped: it is either a system header, or the compiler reports it.
    """
    # In a checkout, problems/ID and judge/include share a parent.
    include_directories = [
        problem.checker.parent,
        problem.directory,
        problem.directory.parent.parent / "judge" / "include",
    ]
    sources = {CHECKER_FILE: problem.checker}
    pending = [CHECKER_FILE] if problem.checker.is_file() else []
    while pending:
        parent = pending.pop()
        for quoted, angled in _find_includes(sources[parent].read_bytes()):
            header = os.fsdecode(quoted or angled)
            search_paths = {Path(parent).parent / header: [sources[parent].parent]}
            search_paths.setdefault(Path(header), []).extend(include_directories)
            for include_path, directories in search_paths.items():
                name = os.path.normpath(include_path)
                path = next(filter(Path.is_file, (directory / header for directory in directories)), None)
                if path and not name.startswith(("..", "/")):
                    if name not in sources:
                        sources[name] = path
                        pending.append(name)
                    break
    return sources
