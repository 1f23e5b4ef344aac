"""Make a task's packages available to its evaluator, and to the programs that it runs in the sandbox."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import Any

from terrarium.contract import Candidate
from terrarium.errors import UsageError
from terrarium.sandbox import environments
from terrarium.task.requirements import list_package_names
from terrarium.task.spec import Evaluator

_imported_pins: dict[str, str] = {}
"""The pin of each package that evaluators in this process may have imported from an environment."""


@dataclass(frozen=True)
class WithPackages:
    evaluator: Evaluator
    requirements: tuple[str, ...]

    def prepare(self) -> None:
        with _activate_packages(self.requirements):
            self.evaluator.prepare()

    def __call__(self, candidate: Candidate, example: Any) -> Any:
        with _activate_packages(self.requirements):
            return self.evaluator(candidate, example)


@contextmanager
def _activate_packages(requirements: tuple[str, ...]) -> Iterator[None]:
    added_paths = _get_evaluator_paths(requirements)
    sys.path += added_paths  # Appended, because Terrarium's dependencies may already be imported.
    try:
        with environments.activate_environment(environments.build_environment(requirements)):
            yield
    finally:
        sys.path[:] = [entry for entry in sys.path if entry not in added_paths]


@cache
def _get_evaluator_paths(requirements: tuple[str, ...]) -> list[str]:
    """Return the site-packages directory to add for this interpreter, or [] if no package is missing."""
    missing_packages = [
        name for name in list_package_names(requirements) if not any(metadata.distributions(name=name))
    ]
    if not missing_packages:
        return []
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    for pin in environments.pin_requirements(requirements, python):
        name = pin.partition("==")[0]
        if name not in missing_packages:
            continue
        imported_pin = _imported_pins.setdefault(name, pin)
        if imported_pin != pin:
            raise UsageError(
                f"one task's evaluator needs {pin} and another's {imported_pin}; run them in two sweeps"
            )
    return [str(environments.build_environment(requirements, python).site_packages)]
