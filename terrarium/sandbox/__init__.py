"""Run untrusted code with no network, no access to the host's files, and limits on all resources."""

from terrarium.sandbox.backend import Setup, prepare_backend
from terrarium.sandbox.calls import InteractiveSession, run, start_interactive
from terrarium.sandbox.pool import set_backend
from terrarium.sandbox.types import Limits, ProcessResult, SandboxError

__all__ = [
    "InteractiveSession",
    "Limits",
    "ProcessResult",
    "SandboxError",
    "Setup",
    "prepare_backend",
    "run",
    "set_backend",
    "start_interactive",
]
