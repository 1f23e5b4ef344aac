"""Choose a sandbox back end, and check that it can run a program."""

from __future__ import annotations

import os
import platform
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from terrarium.errors import UsageError
from terrarium.sandbox import cores
from terrarium.sandbox.instance import Instance, Transport, build_supervisor_command
from terrarium.sandbox.job import Job, Program
from terrarium.sandbox.types import DEFAULT_VIEW, Limits, SandboxError, View

# The probe starts a child, which verifies that the process limit counts only the sandbox's processes.
PROBE = "python3 -V && (g++ --version 2>/dev/null | head -n 1)"
REMEDIES = {
    "docker": "start Docker and check that `docker info` works, or use sandbox=bubblewrap",
    "bubblewrap": "install bubblewrap and python3 with the system's package manager and allow "
    "user namespaces, or use sandbox=docker",
}


@dataclass(frozen=True)
class Setup:
    """A working back end and its toolchain. Another process needs only this to start sandboxes."""

    backend: str
    owner: str
    cores: tuple[int, ...]
    image: str | None = None
    hidden: tuple[str, ...] = ()
    compiler: str | None = None
    python: str | None = None
    system: str = ""

    def describe(self) -> dict[str, str | None]:
        return {
            "backend": self.backend,
            "image": self.image,
            "compiler": self.compiler,
            "python": self.python,
        }

    @property
    def toolchain(self) -> str:
        """Identifies the compiler and system, for the cache key of a compiled file."""
        return self.image or f"{self.compiler} on {self.system}"

    def start(self, *, loopback: bool = False, view: View = DEFAULT_VIEW) -> Instance:
        return Instance(self.start_process(build_supervisor_command(loopback, view), view), view)

    def start_process(self, command: list[str], view: View) -> Transport:
        """Start `command` as process 1 of a new sandbox. It must call `isolate_supervisor` itself."""
        if self.image:
            from terrarium.sandbox.container import Container

            return Container(self.image, self.owner, command, view)
        from terrarium.sandbox.bubblewrap import Bubblewrap

        try:
            return Bubblewrap(self.hidden, command, view)
        except OSError as error:
            raise SandboxError(f"bubblewrap did not start: {error}") from error


def prepare_backend(choice: str = "auto", owner: str = "", hide: Iterable[Path] = ()) -> Setup:
    """Return a working setup, after removing any stale containers of `owner`.

    `choice` is "auto", "docker" or "bubblewrap". `hide` lists directories to mask even inside system paths.
    """
    if choice not in ("auto", *REMEDIES):
        raise UsageError(f"unknown sandbox {choice!r}: choose auto, docker or bubblewrap")
    owner = owner or os.urandom(8).hex()
    hidden = tuple(str(path.resolve()) for path in [Path.cwd(), *hide])
    attempts: dict[str, list[Callable[[], Setup]]] = {
        "docker": [lambda: _prepare_docker(owner, build=True)],
        "bubblewrap": [lambda: _prepare_bubblewrap(owner, hidden)],
        "auto": [
            lambda: _prepare_docker(owner, build=False),
            lambda: _prepare_bubblewrap(owner, hidden),
            lambda: _prepare_docker(owner, build=True),
        ],
    }
    reasons = []
    for attempt in attempts[choice]:
        try:
            return _probe_setup(attempt())
        except SandboxError as error:
            reasons.append(str(error))
    remedy = REMEDIES.get(choice, "install bubblewrap with the system's package manager, or start Docker")
    raise UsageError(f"no working sandbox ({'; '.join(reasons[-2:])}): {remedy}")


def _prepare_docker(owner: str, build: bool) -> Setup:
    from terrarium.sandbox import container, image

    image_id = image.ensure_image() if build else image.find_image()
    if not image_id:
        raise SandboxError("the judge image is not built")
    container.remove_stale_containers(owner)
    with container.connect_docker() as client:
        cpu_count = client.info()["NCPU"]  # Lower than the host's if Docker runs in a virtual machine.
    return Setup("docker", owner, tuple(cores.list_available_cores()[:cpu_count]), image=image_id)


def _prepare_bubblewrap(owner: str, hidden: tuple[str, ...]) -> Setup:
    if not shutil.which("bwrap"):
        raise SandboxError("bubblewrap is not installed")
    system = f"{os.uname().machine} with {platform.libc_ver()}"
    return Setup("bubblewrap", owner, tuple(cores.list_available_cores()), hidden=hidden, system=system)


def _probe_setup(setup: Setup) -> Setup:
    instance = setup.start()
    try:
        [outcome] = instance.run(Job(Program(["sh", "-c", PROBE], Limits())), setup.cores[0])
    finally:
        instance.close()
    if outcome.status != "ok":
        reason = " ".join(outcome.stderr.decode(errors="replace").split()) or outcome.status
        raise SandboxError(f"the probe program failed in {setup.backend}: {reason}")
    python, _, compiler = outcome.stdout.decode().partition("\n")
    return replace(setup, python=python, compiler=compiler.strip() or None)
