"""A built environment, and the selection of the one that `sandbox.run` uses."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from terrarium.sandbox.types import DEFAULT_VIEW, View

MOUNT = "/env"

# Packages that are slow to import, and that start no threads on import, so that forking is safe.
_SCIPY = ("integrate", "interpolate", "linalg", "ndimage", "optimize", "signal", "sparse", "spatial", "stats")
_PRELOADS = {
    "numpy": ("numpy", "numpy.random"),
    "scipy": ("numpy", "numpy.random", *(f"scipy.{name}" for name in _SCIPY)),
    **{name: (name,) for name in ("jax", "optax", "networkx", "pandas", "sympy", "torch")},
}
_IMPORT = re.compile(r"(?:^|[;:])[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))", re.MULTILINE)


@dataclass(frozen=True)
class Environment:
    """A virtual environment for the sandbox's interpreter."""

    directory: Path | None = None

    @property
    def view(self) -> View:
        return View(((str(self.directory), MOUNT),)) if self.directory else DEFAULT_VIEW

    @property
    def variables(self) -> dict[str, str]:
        if not self.directory:
            return {}
        # A program has one core, and a fork server must have one thread.
        threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
        return {"PATH": f"{MOUNT}/bin:/opt/terrarium:/usr/bin:/bin", "VIRTUAL_ENV": MOUNT, **threads}

    @property
    def site_packages(self) -> Path | None:
        return self.directory and next(self.directory.glob("lib/python3*/site-packages"))

    def select_preloads(self, source: str) -> tuple[str, ...]:
        """Return the modules to preload for `source`. The result is independent of earlier programs."""
        if not self.directory:
            return ()
        import_clauses = " ".join(map("".join, _IMPORT.findall(source)))
        names = set(re.findall(r"\w+", import_clauses))
        return tuple(
            dict.fromkeys(module for name in _PRELOADS if name in names for module in _PRELOADS[name])
        )


NO_PACKAGES = Environment()

_active = NO_PACKAGES
_in_context: ContextVar[Environment | None] = ContextVar("environment", default=None)


def get_active_environment() -> Environment:
    return _in_context.get() or _active


def activate_in_context(environment: Environment) -> None:
    """Like `activate_environment`, for one of several evaluations that share a process."""
    _in_context.set(environment)


@contextmanager
def activate_environment(environment: Environment) -> Iterator[None]:
    """Use `environment` for every sandboxed program that this process runs, from any thread."""
    global _active
    previous, _active = _active, environment
    try:
        yield
    finally:
        _active = previous
