"""Python packages for sandboxed programs: installed once, cached, and mounted read-only at /env."""

from terrarium.sandbox.environments.environment import (
    NO_PACKAGES,
    Environment,
    activate_environment,
    activate_in_context,
    get_active_environment,
)
from terrarium.sandbox.environments.store import (
    build_environment,
    build_pinned_environment,
    copy_environment,
    find_site_packages,
    get_python_version,
    pin_requirements,
)

__all__ = [
    "NO_PACKAGES",
    "Environment",
    "activate_environment",
    "activate_in_context",
    "build_environment",
    "build_pinned_environment",
    "copy_environment",
    "find_site_packages",
    "get_active_environment",
    "get_python_version",
    "pin_requirements",
]
