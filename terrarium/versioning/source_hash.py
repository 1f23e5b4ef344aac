"""Hash a user's Python code by its syntax tree, independently of comments, layout and Python version."""

import ast
import inspect
import site
import sys
import sysconfig
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from terrarium._util.hashing import compute_digest, hash_file
from terrarium._util.paths import PACKAGE_DIRECTORY
from terrarium.versioning.imports import iter_imported_names, parse_python_file, walk_import_graph

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def hash_code(file: Path, roots: Sequence[Path] = (), skip: Collection[Path] = ()) -> str:
    """Hash `file` and the local modules that it imports, except `skip`.

    Modules are searched in the directory of `file`, and then in `roots`.
    """
    trees = _parse_with_imports([file], [file.parent, *roots], skip)
    return hash_syntax_trees(trees.values())


def find_imported_files(files: Iterable[Path], roots: Sequence[Path]) -> list[Path]:
    """Return `files` and the local modules that they import, directly or not."""
    return list(_parse_with_imports(files, roots))


def hash_content(file: Path) -> str | None:
    """Hash a Python file by its syntax tree, and any other by its bytes. Return None if it is missing."""
    if file.suffix == ".py" and file.is_file():
        return hash_syntax_trees([_parse_file(file)])
    return hash_file(file)


def hash_syntax_trees(trees: Iterable[ast.AST]) -> str:
    trees = list(trees)
    passed = _find_passed_names(trees)
    return compute_digest([_dump_node(tree, passed) for tree in trees]).hex()


def is_installed(file: Path) -> bool:
    """Return whether `file` belongs to Python, an installed package or Terrarium, rather than to the user."""
    return str(file).startswith(_get_installation_directories())


def iter_imported_modules(
    tree: ast.AST, roots: Sequence[Path], directory: Path | None = None
) -> Iterator[Path]:
    """Yield the files of the local modules that `tree` imports. `directory` resolves relative imports."""
    for name in iter_imported_names(ast.walk(tree)):
        if not name.level:
            yield from _find_module_files(name.parts, roots)
        elif directory:
            package_directory = [directory, *directory.parents][name.level - 1]
            yield from _find_files_under(package_directory, name.parts)


def _parse_with_imports(
    files: Iterable[Path], roots: Sequence[Path], skip: Collection[Path] = ()
) -> dict[Path, ast.AST]:
    trees: dict[Path, ast.AST] = {}

    def find_dependencies(file: Path) -> Iterable[Path]:
        if file in skip:
            return ()
        trees[file] = _parse_file(file)
        return iter_imported_modules(trees[file], roots, file.parent)

    walk_import_graph(files, find_dependencies)
    return trees


def _parse_file(file: Path) -> ast.AST:
    """Return the syntax tree of `file`. Invalid Python is represented by the hash of its bytes."""
    return parse_python_file(file) or ast.Constant(hash_file(file))


def _find_module_files(parts: list[str], roots: Sequence[Path]) -> list[Path]:
    if parts[0] == "terrarium" or parts[0] in sys.stdlib_module_names:
        return []
    for root in roots:
        if files := _find_files_under(root, parts):
            return files
    with suppress(ImportError, ValueError):
        if spec := find_spec(parts[0]):
            locations = map(Path, spec.submodule_search_locations or filter(None, [spec.origin]))
            local = (location.parent for location in locations if not is_installed(location))
            return [file for root in local for file in _find_files_under(root, parts)]
    return []


def _find_files_under(root: Path, parts: list[str]) -> list[Path]:
    """Return the files that importing the dotted name `parts` from `root` would run."""
    paths = (root.joinpath(*parts[:end]) for end in range(1, len(parts) + 1))
    files = (file for path in paths for file in (path / "__init__.py", path.with_name(f"{path.name}.py")))
    return [file for file in files if file.is_file()]


def _find_passed_names(trees: list[ast.AST]) -> set[str]:
    """Return the names that are used as values, and not only called."""
    nodes = [node for tree in trees for node in ast.walk(tree)]
    called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
    names = ((getattr(node, "id", None) or getattr(node, "attr", ""), id(node) in called) for node in nodes)
    return {name for name, is_call in names if not is_call or name == "getdoc"}


def _is_docstring_significant(node: ast.AST, passed: Collection[str]) -> bool:
    """Return whether the docstring of `node` can become a prompt, as that of a tool or DSPy signature can."""
    if "__doc__" in passed or "getdoc" in passed:
        return True
    if isinstance(node, _FUNCTIONS):
        return node.name in passed or bool(node.decorator_list)
    return isinstance(node, ast.ClassDef) and bool(node.bases)


def _dump_node(node: object, passed: Collection[str]) -> object:
    """Like `ast.dump`, without the fields that are empty, since each Python version adds some."""
    if isinstance(node, list):
        return [_dump_node(item, passed) for item in node]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if not isinstance(node, ast.AST):
        return node
    fields = {name: value for name, value in ast.iter_fields(node) if value not in (None, [])}
    if isinstance(node, ast.JoinedStr):
        fields["values"] = [part for part in node.values if getattr(part, "value", None) != ""]
    elif isinstance(node, (ast.Module, ast.ClassDef, *_FUNCTIONS)) and (text := ast.get_docstring(node)):
        docstring_nodes = []
        if _is_docstring_significant(node, passed):
            docstring_nodes.append(ast.Constant(inspect.cleandoc(text)))
        fields["body"] = [*docstring_nodes, *node.body[1:]]
    return [type(node).__name__, {name: _dump_node(value, passed) for name, value in fields.items()}]


@cache
def _get_installation_directories() -> tuple[str, ...]:
    directories = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    directories += [*site.getsitepackages(), site.getusersitepackages(), str(PACKAGE_DIRECTORY)]
    directories += [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    return tuple({f"{path}/" for directory in directories for path in (directory, Path(directory).resolve())})
