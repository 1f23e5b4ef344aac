"""The entry point of the evaluator's sandbox: run it on a stub of the candidate, and report its output."""

import ast
import json
import os
import re
import subprocess
import sys
import traceback
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from terrarium.task.external.entry_points import hooks, job
from terrarium.task.rpc import guard, probes, protocol, proxy

MAX_OUTPUT_BYTES = 1 << 20
MAX_RESULT_BYTES = 16 << 20
STDOUT, STDERR = f"{guard.STATE_DIRECTORY}/stdout", f"{guard.STATE_DIRECTORY}/stderr"
_LOAD_STATEMENT = "_load_candidate()\n"


@dataclass
class EvaluationResult:
    """Replaces the class that evaluators import from OpenEvolve or SkyDiscover, which are slow to import."""

    metrics: dict[str, Any]
    artifacts: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, metrics: dict[str, Any]) -> "EvaluationResult":
        return cls(metrics)

    def to_dict(self) -> dict[str, Any]:
        return self.metrics


def build_stub_module(source: str) -> str:
    """Return a module that loads the remote candidate. It contains `source` as unreachable code."""
    lines = re.split(r"\r\n|[\r\n]", re.sub(r"[\f\0]", " ", source))
    body = "".join(f"    {'# ' * line.startswith('from __future__')}{line}\n" for line in lines)
    text = f"{_LOAD_STATEMENT}if False:\n    pass\n{body}"
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        statements = ast.parse(text).body
        is_source_unreachable = len(statements) == 2 and not getattr(statements[1], "orelse", True)
        if is_source_unreachable:
            return text
    return f"{_LOAD_STATEMENT}\n" + "".join(f"# {line}\n" for line in lines)


def install_provided_modules(modules: list[str]) -> None:
    for name in modules:
        parts = name.split(".")
        for end in range(1, len(parts) + 1):
            module = sys.modules.setdefault(".".join(parts[:end]), type(sys)(".".join(parts[:end])))
        vars(module)["EvaluationResult"] = EvaluationResult


def call_evaluate(file: str, program: str) -> dict[str, Any]:
    spec = spec_from_file_location("evaluation_module", Path(file).absolute())
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    result = module.evaluate(program)
    if hasattr(result, "__await__"):
        result = __import__("asyncio").run(result)
    return {"metrics": getattr(result, "metrics", result), "artifacts": getattr(result, "artifacts", {})}


def _read_tail(path: str, max_bytes: int = MAX_OUTPUT_BYTES) -> str:
    with suppress(OSError), Path(path).open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - max_bytes))
        return file.read().decode(errors="replace")
    return ""


def _was_read(program: Path) -> bool:
    """Return whether any process has read `program`, whose access time `main` set to 0."""
    try:
        return program.stat().st_atime > 0
    except OSError:  # The evaluator moved it.
        return True


def _to_json_value(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value.tolist() if hasattr(value, "tolist") else str(value)


def main() -> None:
    job_settings, from_host, to_host = job.start_job(STDOUT, STDERR)
    source = Path("source").read_text(encoding="utf-8")
    program = Path(job_settings["program"])
    Path("source").unlink()  # Otherwise the candidate could return this path for the evaluator to run.
    program.parent.mkdir(parents=True, exist_ok=True)
    program.write_text(build_stub_module(source) if job_settings["protected"] else source, encoding="utf-8")
    os.utime(program, (0, program.stat().st_mtime))
    for link, target in job_settings["links"].items():
        Path(link).parent.mkdir(parents=True, exist_ok=True)
        Path(link).symlink_to(target)
    python_path = job_settings["import_paths"]
    if job_settings["protected"]:
        Path("slow_replies").rename(probes.SLOW_REPLIES_FILE)
        Path("sitecustomize.py").write_text(f"import {hooks.__name__} as hooks\nhooks.install_hooks()\n")
        python_path = [str(Path.cwd()), *python_path]
        hooks.install_hooks()
    os.environ.update(job_settings["variables"])
    os.environ.update(PYTHONPATH=":".join(python_path), TERRARIUM_PROGRAM=str(program))
    os.chdir(job_settings["directory"])
    job.wait_for_start(from_host, to_host)
    report: dict[str, Any] = {"status": 0, "returned": None}
    try:
        if job_settings["command"]:
            report["status"] = subprocess.run(job_settings["command"]).returncode
        else:
            install_provided_modules(job_settings["provided"])
            returned = call_evaluate(job_settings["evaluator"], str(program))
            report["returned"] = json.dumps(returned, default=_to_json_value, skipkeys=True)
    except BaseException:
        report["status"] = 1
        traceback.print_exc()
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    state_files = {
        "stdout": STDOUT,
        "stderr": STDERR,
        "refused": guard.REFUSED_FILE,
        "mark": guard.MARK_FILE,
        "opaque": proxy.OPAQUE_FILE,
        "raised": proxy.ERROR_FILE,
        "traits": probes.TRAITS_FILE,
    }
    report |= {name: _read_tail(path) for name, path in state_files.items()}
    report |= {
        "was_read": _was_read(program),
        "slow_replies": _read_tail(probes.SLOW_REPLIES_FILE, MAX_RESULT_BYTES),
        "files": [_read_tail(path, MAX_RESULT_BYTES) for path in job_settings["result_files"]],
    }
    with os.fdopen(to_host, "w") as host:
        host.write(f"\n{protocol.REPORT} {json.dumps(report)}\n")
    os._exit(0)  # A thread may still be blocked in a call that the evaluator abandoned.
