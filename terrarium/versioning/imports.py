"""Static analysis of imports: parse Python files and traverse their import graph, without running them."""

import ast
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple


class ImportedName(NamedTuple):
    """One name in an `import module` or a `from module import member` statement."""

    module: str
    """Empty for `from . import member`."""
    member: str = ""
    level: int = 0
    """The number of leading dots of a relative import."""

    @property
    def parts(self) -> list[str]:
        """The components of the dotted name, including `member`, which may be a submodule."""
        return [part for part in (*self.module.split("."), self.member) if part]


def parse_python_file(file: Path) -> ast.Module | None:
    """Return the syntax tree of `file`, or None if it is not valid Python. Running it reports the error."""
    try:
        return ast.parse(file.read_bytes())
    except (SyntaxError, ValueError, RecursionError):
        return None


def iter_imported_names(nodes: Iterable[ast.AST]) -> Iterator[ImportedName]:
    """Yield every name that the import statements among `nodes` import."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (ImportedName(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (ImportedName(node.module or "", alias.name, node.level) for alias in node.names)


def walk_import_graph(
    files: Iterable[Path], find_dependencies: Callable[[Path], Iterable[Path]]
) -> list[Path]:
    """Return `files` and their transitive dependencies, without duplicates.

    `find_dependencies` is called once for each file. The order is breadth-first, and versions depend on it.
    """
    visited: dict[Path, None] = {}
    pending = list(files)
    for file in pending:
        if file not in visited:
            visited[file] = None
            pending += find_dependencies(file)
    return list(visited)
