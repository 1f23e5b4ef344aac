"""Resolve and install packages with uv, for a Python that need not be on this machine."""

import base64
import csv
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from terrarium._util import paths
from terrarium.errors import UsageError

_INHERITED_VARIABLES = re.compile(r"PATH|HOME|TMPDIR|NETRC|UV_\w+|SSL_\w+|\w+_proxy", re.IGNORECASE)
_MISSING_WHEEL = re.compile(r"Wheels are required for `([\w.-]+)`")
_SPECIFIER = r"((?:[<>=!~]=?[\w.*+!-]+,?)+) has no usable wheels"


class MissingWheelError(UsageError):
    """The package `name` has no wheel for any version that meets `specifier`."""

    def __init__(self, message: str, name: str = "", specifier: str = "") -> None:
        super().__init__(message)
        self.name, self.specifier = name, specifier


def get_index_url() -> str:
    urls = map(os.environ.get, ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"))
    return next(filter(None, urls), "https://pypi.org/simple")


def resolve_pins(requirements: Sequence[str], python: str, wheels: Sequence[Path]) -> tuple[str, ...]:
    """Return an exact version of each package that `requirements` need. `wheels` are directories."""
    arguments = ["compile", "-", "--no-header", "--no-annotate", *_format_find_links(wheels)]
    return tuple(_run_uv(arguments, requirements, python).splitlines())


def install_pins(pins: Sequence[str], python: str, target: Path, wheels: Sequence[Path]) -> None:
    """Install `pins`. uv does not validate its own cache, so on any fault this retries without it."""
    arguments = ["install", "--no-deps", "--requirements", "-", "--target", str(target)]
    arguments += _format_find_links(wheels)
    with suppress(UsageError):
        _run_uv(arguments, pins, python)
        if _matches_records(target, len(pins)):
            return
    shutil.rmtree(target)
    target.mkdir()
    _run_uv([*arguments, "--no-cache"], pins, python)


def _format_find_links(directories: Sequence[Path]) -> list[str]:
    return [f"--find-links={directory.absolute().as_uri()}" for directory in directories]


def _matches_records(target: Path, package_count: int) -> bool:
    """Return whether `target` has `package_count` packages, with every file that their wheels list."""
    records = list(target.glob("*.dist-info/RECORD"))
    try:
        for record in records:
            rows = list(filter(None, csv.reader(record.read_text(encoding="utf-8").splitlines())))
            if not any(name.endswith(".dist-info/METADATA") for name, *_ in rows):
                return False
            for name, recorded_hash, _ in rows:
                algorithm, _, expected_digest = recorded_hash.partition("=")
                # Scripts and data files are moved or rewritten as they are installed.
                if expected_digest and not name.startswith(("../", "bin/")):
                    with (target / name).open("rb") as file:
                        digest = hashlib.file_digest(file, algorithm).digest()
                    if base64.urlsafe_b64encode(digest).decode().rstrip("=") != expected_digest:
                        return False
    except (OSError, ValueError):
        return False
    return len(records) == package_count


def _run_uv(arguments: list[str], requirements: Sequence[str], python: str) -> str:
    from uv import find_uv_bin

    # On the same file system as the environments, so that they share files by hard link.
    cache = paths.get_cache_directory("environments/uv")
    variables = {name: value for name, value in os.environ.items() if _INHERITED_VARIABLES.fullmatch(name)}
    if index := os.environ.get("PIP_INDEX_URL"):
        variables.setdefault("UV_DEFAULT_INDEX", index)
    # One baseline for every sandbox, so that all of them get the same wheels.
    target = ["--python-version", python, "--python-platform", f"{os.uname().machine}-manylinux_2_28"]
    common = ["--python", sys.executable, "--cache-dir", str(cache), "--color", "never", "--quiet"]
    common.append("--no-build")  # A build would run the package's code outside the sandbox.
    process = subprocess.run(
        [find_uv_bin(), "pip", *arguments, *target, *common],
        input="\n".join(requirements),
        capture_output=True,
        text=True,
        env=variables,
        cwd=cache.parent,  # In the user's project, that project's uv settings would apply.
        umask=0o022,  # A sandbox runs as another user.
    )
    if process.returncode:
        reason = " ".join(re.sub(r"[^\x20-\x7e]", " ", process.stderr).split())
        message = f"its requirements cannot be installed for the sandbox's Python {python}: {reason[:600]}"
        if missing := _MISSING_WHEEL.search(reason):
            specifier = re.search(f" {re.escape(missing[1])}{_SPECIFIER}", reason)
            raise MissingWheelError(message, missing[1], specifier[1] if specifier else "")
        raise UsageError(message)
    return process.stdout
