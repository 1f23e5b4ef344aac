"""Serve a search that runs under another interpreter, over its standard input and output."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from terrarium.toolkit.adapters.liaison import Liaison

INHERITED_VARIABLES = ("PATH", "LD_LIBRARY_PATH")


def run_guest(python: Path, script: str, liaison: Liaison, settings: dict[str, Any]) -> None:
    """Run `script`, a file beside this one, and answer its requests until it or the budget ends.

    It reads one JSON line of settings, then writes a line for each request and reads a line for the answer.
    It is given no address and no key.
    """
    directory = str(liaison.folder)
    variables = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
    variables |= {"HOME": directory, "TMPDIR": directory, "PYTHONHASHSEED": "0", "PYTHONUTF8": "1"}
    variables |= {"PYTHON_DOTENV_DISABLED": "1", "OMP_NUM_THREADS": "1"}
    command, pipe = [python, Path(__file__).parent / script], subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, cwd=directory, env=variables, text=True
    ) as process:
        assert process.stdin and process.stdout
        try:
            task = {"start": liaison.start, "brief": liaison.brief, "language": liaison.language}
            print(json.dumps(settings | task), file=process.stdin, flush=True)
            for line in process.stdout:
                print(json.dumps(_handle_request(liaison, json.loads(line))), file=process.stdin, flush=True)
            raise RuntimeError(f"{script} ended with status {process.wait()}: see the stage's log")
        finally:
            process.kill()


def _handle_request(liaison: Liaison, request: dict[str, Any]) -> object:
    if "messages" in request:
        return liaison.complete(**request)
    liaison.parent = request["parent"]
    return liaison.judge(request["text"])
