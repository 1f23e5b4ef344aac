"""Import a user's file by its path, and isolate its sibling modules from those of other files."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType


class _UncachedLoader(SourceFileLoader):
    """Bypasses the bytecode cache, which misses an edit that keeps the file's size within one second."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class IsolatedModules(ABC):
    """Modules that are importable and in `sys.modules` only inside `activate`, so that names never clash."""

    def __init__(self) -> None:
        self.modules: dict[str, ModuleType] = {}

    @contextmanager
    def activate(self) -> Iterator[None]:
        sys.modules.update(self.modules)
        self._enable_imports()
        initial_module_count = len(sys.modules)
        try:
            yield
        finally:
            if self._should_rescan(initial_module_count):
                loaded = sys.modules.copy().items()
                self.modules = {name: module for name, module in loaded if self._is_member(name)}
            for name in self.modules:
                sys.modules.pop(name, None)
            self._disable_imports()

    def _should_rescan(self, initial_module_count: int) -> bool:
        return True

    @abstractmethod
    def _enable_imports(self) -> None: ...

    @abstractmethod
    def _disable_imports(self) -> None: ...

    @abstractmethod
    def _is_member(self, module_name: str) -> bool: ...


class SiblingModules(IsolatedModules):
    """An engine's modules in `directory`. An installed package with the same name takes precedence."""

    def __init__(self, directory: Path, is_allowed: Callable[[Path], bool]) -> None:
        super().__init__()
        self.directory = directory
        self.is_allowed = is_allowed
        self._names: set[str] = set()

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if path:
            return None
        spec = FileFinder(str(self.directory), (_UncachedLoader, [".py"])).find_spec(fullname)
        if not spec or (spec.origin and not self.is_allowed(Path(spec.origin))):
            return None
        self._names.add(fullname)
        return spec

    def _enable_imports(self) -> None:
        sys.meta_path.append(self)

    def _disable_imports(self) -> None:
        sys.meta_path.remove(self)

    def _is_member(self, module_name: str) -> bool:
        return module_name.partition(".")[0] in self._names


class SearchPathModules(IsolatedModules):
    """An evaluator's modules in `roots`. As for a script, they take precedence over installed packages."""

    def __init__(self, roots: Iterable[Path]) -> None:
        super().__init__()
        directories = list(dict.fromkeys(roots))
        self._roots = [str(directory) for directory in directories]
        self._names = {
            entry.name.partition(".")[0] for directory in directories for entry in directory.iterdir()
        }

    def _should_rescan(self, initial_module_count: int) -> bool:
        # This runs after every evaluation, and most evaluations import nothing.
        return len(sys.modules) != initial_module_count

    def _enable_imports(self) -> None:
        sys.path[:0] = self._roots

    def _disable_imports(self) -> None:
        for root in set(self._roots).intersection(sys.path):
            sys.path.remove(root)

    def _is_member(self, module_name: str) -> bool:
        package_name = module_name.partition(".")[0]
        if package_name not in self._names or package_name == "terrarium":
            return False
        package = sys.modules.get(package_name)
        locations = [getattr(package, "__file__", None) or "", *getattr(package, "__path__", ())]
        return any(str(Path(location).parent) in self._roots for location in locations)


def import_file(name: str, path: Path) -> None:
    """Execute the file at `path` as the module `name`."""
    loader = _UncachedLoader(name, str(path))
    spec = spec_from_file_location(name, path, loader=loader)
    assert spec
    module = sys.modules[name] = module_from_spec(spec)
    loader.exec_module(module)
