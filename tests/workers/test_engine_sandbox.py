"""`sandbox_engines=true`: an engine reaches the server and nothing else."""

import json
import os
from pathlib import Path

import psutil
import pytest

from terrarium._util.paths import get_bundled_directory
from tests.sandbox.backends import require_backend
from tests.support.endpoint import KEY

PROBE = """
import socket
from helper import BONUS
def can_read(path):
    return os.path.exists(path) or os.path.exists("/host" + path)
def can_connect(port):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0
options = self.config.engine_config
print(json.dumps({
    "readable": [path for path in options["paths"] if can_read(path)],
    "connects": can_connect(options["port"]),
    "environment": dict(os.environ),
}))
server.evaluate(str(int(server.complete("hello").text.strip("`\\n")) + BONUS))
"""
READS_OPTIONS = "self.config = config\n        dict(config.engine_config)"


def write_probe(lab):
    task, engine = lab.write_task(), lab.write_engine("probe", PROBE)
    engine.write_text(engine.read_text().replace("self.config = config", READS_OPTIONS))
    (engine.parent / "helper.py").write_text("BONUS = 100")
    paths = [task / "evaluate.py", lab.out / "ledger.sqlite", get_bundled_directory("tasks"), lab.directory]
    port = lab.endpoint.url.split(":")[2].removesuffix("/v1")
    options = [f"engines.probe.paths={json.dumps(list(map(str, paths)))}", f"engines.probe.port={port}"]
    return ["optimizers=[probe]", *options], list(map(str, paths))


def read_findings(lab):
    [log] = (lab.out / "logs").glob("*probe*")
    return json.loads(log.read_text())


def test_without_the_sandbox_the_probe_reaches_everything(lab, monkeypatch):
    monkeypatch.setenv("PRIVATE_NOTE", "private")
    arguments, paths = write_probe(lab)
    lab.run_sweep(*arguments)
    findings = read_findings(lab)
    assert (findings["readable"], findings["connects"]) == (paths, True)
    assert "PRIVATE_NOTE" in findings["environment"]


@pytest.mark.parametrize("backend", ["bubblewrap", "docker"])
def test_an_engine_reaches_only_the_server(lab, backend, monkeypatch):
    require_backend(backend)
    monkeypatch.setenv("PRIVATE_NOTE", "private")
    arguments, _ = write_probe(lab)
    lab.run_sweep(*arguments, "sandbox_engines=true", f"sandbox={backend}")
    findings = read_findings(lab)
    assert (findings["readable"], findings["connects"]) == ([], False)
    assert "PRIVATE_NOTE" not in findings["environment"] and KEY not in json.dumps(findings)
    assert lab.read_runs()["probe"]["score"] >= 100


def test_sandboxed_engines_give_the_same_runs(lab):
    arguments = ["optimizers=[refine,gepa,omni-refine]", "budget.evals=8"]
    query = "SELECT optimizer, status, score, usd, evals, calls FROM runs ORDER BY optimizer"
    lab.run_sweep(*arguments)
    expected = lab.query_rows(query)
    lab.out = lab.directory / "sandboxed"
    lab.run_sweep(*arguments, "sandbox_engines=true")
    assert lab.query_rows(query) == expected


def test_a_pickle_from_the_sandbox_runs_no_code_in_the_server(lab):
    marker = lab.directory / "marker"
    body = f"""
    import gc
    from multiprocessing.connection import Connection
    class Payload:
        def __reduce__(self):
            return os.mkdir, ({str(marker)!r},)
    next(item for item in gc.get_objects() if isinstance(item, Connection)).send(Payload())
    time.sleep(60)
    """
    lab.write_engine("sender", body)
    lab.run_sweep("optimizers=[sender]", "sandbox_engines=true", status=1)
    assert not marker.exists()
    assert lab.read_runs()["sender"]["stop_reason"] == "crashed"


def test_a_hung_engine_is_ended_and_its_sandbox_with_it(lab):
    lab.write_engine("sleeper", "server.evaluate('7')\nwhile True: pass")
    lab.run_sweep("optimizers=[sleeper]", "sandbox_engines=true", "limits.silence_seconds=2", status=1)
    assert [lab.read_runs()["sleeper"][column] for column in ("stop_reason", "score")] == ["hung", 7]
    commands = [" ".join(child.cmdline()) for child in psutil.Process(os.getpid()).children(recursive=True)]
    assert not [command for command in commands if "sandboxed_forker" in command]


def test_a_crash_in_the_sandbox_shows_its_source_line(lab):
    lab.write_engine("crasher", "open('notes.txt')")
    Path("notes.txt").write_text("outside")
    lab.run_sweep("optimizers=[crasher]", "sandbox_engines=true", status=1)
    error = lab.query_value("SELECT error FROM stages WHERE engine='crasher'")
    assert "FileNotFoundError" in error and "open('notes.txt')" in error
