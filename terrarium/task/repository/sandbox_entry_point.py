"""Runs one command inside the sandbox, and prints a JSON report of its output and the files it changed."""

import ctypes
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PR_SET_DUMPABLE = 4
MAX_OUTPUT_BYTES = 1 << 20
LAUNCHERS = ("python", "python3", "pytest")


def get_change_stamp(name: str) -> tuple[int, int] | None:
    # Unlike the contents and the modification time, ctime cannot be restored.
    try:
        file_status = os.lstat(name)
    except OSError:
        return None
    return file_status.st_ino, file_status.st_ctime_ns


def install_guard(directory: Path, role: str, targets: list[str], variables: dict[str, str]) -> None:
    """Make each interpreter that the command starts load `directory / "sitecustomize.py"`."""
    (directory / "request").write_text("\0".join([role, *map(os.path.realpath, targets)]), encoding="utf-8")
    (directory / "bin").mkdir()
    # A command may override PYTHONPATH, so these wrappers add the guard to it again.
    for name in LAUNCHERS:
        if program := shutil.which(name, path=variables["PATH"]):
            script = f'PYTHONPATH={directory}${{PYTHONPATH:+:$PYTHONPATH}} exec {shlex.quote(program)} "$@"'
            (directory / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
            (directory / "bin" / name).chmod(0o755)
    variables["PATH"] = f"{directory}/bin:{variables['PATH']}"
    variables["PYTHONPATH"] = ":".join(filter(None, [str(directory), variables.get("PYTHONPATH")]))


def main() -> None:
    # The command runs as the same user, and must not access this process's memory or output.
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    request = json.load(sys.stdin)
    guard_directory, variables = Path("guard").resolve(), {**os.environ, **request["variables"]}
    guard_directory.mkdir(exist_ok=True)
    os.chdir("repository")
    if request["guarded"]:
        install_guard(guard_directory, request["role"], request["guarded"], variables)
    stamps_before = {name: get_change_stamp(name) for name in request["protected"]}
    time.sleep(0.011)  # File timestamps have a granularity of up to 10 ms.
    with tempfile.TemporaryFile() as stderr_file, (guard_directory / "log").open("a+b") as log:
        # A pipe, since a file would let a child overwrite the score that the benchmark has printed.
        process = subprocess.Popen(
            request["command"],
            shell=True,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr_file,
        )
        assert process.stdout
        pipe = os.fstat(process.stdout.fileno()).st_ino
        output, _ = process.communicate()
        stderr_file.seek(max(0, stderr_file.seek(0, os.SEEK_END) - MAX_OUTPUT_BYTES))
        log.seek(0)
        report = {
            "exit_code": process.returncode,
            "stdout": output[:MAX_OUTPUT_BYTES].decode(errors="replace"),
            "stderr": stderr_file.read().decode(errors="replace"),
            "guard": log.read(4 * MAX_OUTPUT_BYTES).decode(errors="replace"),
            "pipe": str(pipe),
            "truncated": len(output) > MAX_OUTPUT_BYTES,
            "changed": [
                name
                for name, previous_stamp in stamps_before.items()
                if get_change_stamp(name) != previous_stamp
            ][:10],
        }
    json.dump(report, sys.stdout)


if __name__ == "__main__":
    main()
