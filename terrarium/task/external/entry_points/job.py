"""Start-up of both entry points: read the job, unpack its files, and redirect the standard streams."""

import json
import os
import sys
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from terrarium.task.rpc.guard import STATE_DIRECTORY

FILES_FD = 3


def start_job(stdout: str, stderr: str) -> tuple[dict[str, Any], int, int]:
    """Return the job and the descriptors from and to the host. Redirect output to `stdout` and `stderr`."""
    job = json.loads(Path("job.json").read_text())
    with os.fdopen(FILES_FD, "rb") as archive_file, ZipFile(archive_file) as archive:
        for name in archive.namelist():
            Path("/", name).parent.mkdir(parents=True, exist_ok=True)
            Path("/", name).write_bytes(archive.read(name))
            Path("/", name).chmod(0o755)
    Path(STATE_DIRECTORY).mkdir()
    Path(job["directory"]).mkdir(parents=True, exist_ok=True)
    from_host, to_host = os.dup(0), os.dup(1)
    for stream, path in enumerate([os.devnull, stdout, stderr]):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND), stream)
    sys.path[:0] = [job["directory"], *job["import_paths"]]
    return job, from_host, to_host


def wait_for_start(from_host: int, to_host: int) -> None:
    """Report that this sandbox is ready, and wait until the other one is, when the host closes the input."""
    os.write(to_host, b"ready\n")
    os.read(from_host, 1)
