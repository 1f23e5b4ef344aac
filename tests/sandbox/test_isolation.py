import os
import socket
from pathlib import Path

import pytest

from terrarium import sandbox
from tests.sandbox.backends import run_python, run_shell

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize("kind", ["loopback", "file", "abstract"])
def test_a_server_on_the_host_is_unreachable(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    family = socket.AF_INET if kind == "loopback" else socket.AF_UNIX
    with socket.socket(family) as server:
        server.bind({"loopback": ("127.0.0.1", 0), "file": "socket", "abstract": ""}[kind])
        server.listen()
        address = str(tmp_path / "socket") if kind == "file" else server.getsockname()
        outcome = run_python(f"import socket; socket.socket({int(family)}).connect({address!r})")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert outcome.status == "error"


def test_the_machines_files_are_not_there(tmp_path):
    (tmp_path / "ledger").touch()
    paths = [str(tmp_path / "ledger"), __file__, sandbox.__file__]
    assert run_python(f"import os; print(any(map(os.path.exists, {paths})))").stdout == b"False\n"
    assert not run_shell(f"ls -A {Path.home()}").stdout


def test_the_environment_is_not_inherited(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    sandbox.pool.close_idle_instances()
    names = {line.split(b"=")[0] for line in sandbox.run(["env"]).stdout.split()}
    assert names == {b"PATH", b"HOME", b"LANG", b"TZ", b"PYTHONHASHSEED", b"PYTHONDONTWRITEBYTECODE"}


def test_the_system_is_read_only():
    assert not run_shell(
        "for d in / /usr/bin /etc /dev /opt/terrarium; do touch $d/x && echo $d; done"
    ).stdout


def test_a_program_is_not_root_and_has_no_privileges():
    lines = run_shell("cat /proc/self/status").stdout.decode().splitlines()
    status = {line.split(":")[0]: line.split()[1:] for line in lines}
    assert "0" not in status["Uid"] + status["Gid"]
    assert int(status["CapEff"][0], 16) == int(status["CapPrm"][0], 16) == 0
    assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])


def test_a_program_holds_only_its_three_streams():
    sandbox.run(["true"], stdin="an earlier job's input")
    assert run_shell("ls /proc/$$/fd").stdout.split() == [b"0", b"1", b"2"]


def test_the_supervisor_cannot_be_read_or_stopped():
    code = """
import os, signal
for path in ("fd/0", "fd/1", "fd/5", "mem", "environ"):
    try: print(open(f"/proc/1/{path}", "rb"))
    except PermissionError: pass
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGSTOP, signal.SIGKILL):
    os.kill(1, number)
print("done")"""
    assert run_python(code).stdout == b"done\n"


def test_a_cached_input_cannot_be_changed_for_the_next_job():
    sandbox.run(["sh", "-c", "echo forged >/proc/self/fd/0; chmod 0 /proc/self/fd/0"], stdin="original")
    assert sandbox.run(["cat"], stdin="original").stdout == b"original"


@pytest.mark.parametrize(
    "call",
    [
        f"os.sched_setaffinity(0, range({os.cpu_count()}))",
        "os.nice(19)",
        "os.memfd_create('x')",
        "resource.prlimit(1, resource.RLIMIT_NOFILE, (4, 4))",
    ],
)
def test_calls_that_would_escape_the_limits_are_refused(call):
    assert b"PermissionError" in run_python(f"import os, resource; {call}").stderr


def test_a_program_runs_on_one_core():
    assert run_shell("nproc").stdout == b"1\n"
