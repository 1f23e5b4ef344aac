import os
import subprocess
from dataclasses import replace

import pytest

from terrarium import sandbox
from terrarium.sandbox import pool
from tests.sandbox.backends import run_python, run_shell

pytestmark = pytest.mark.usefixtures("backend")

FORKS = """
import os, time
count = 1
try:
    while count < 200:
        if not os.fork():
            time.sleep(100)
        count += 1
except BlockingIOError:
    pass
print(count)"""


@pytest.fixture(autouse=True)
def check_next_job():
    yield
    listing = "find /sandbox /tmp /dev/shm -mindepth 1; touch a /tmp/a; echo /proc/[0-9]*"
    outcome = run_shell(listing, memory_mb=64, disk_mb=1, processes=4)
    assert outcome.status == "ok"
    assert len(outcome.stdout.split()) == 2  # The supervisor and this shell.


def test_a_program_that_ignores_signals_stops_at_its_cpu_time():
    outcome = run_shell("trap '' TERM INT XCPU; while :; do :; done", cpu_seconds=0.2, wall_seconds=60)
    assert outcome.status == "time"
    assert 0.2 < outcome.cpu_seconds < 1


def test_cpu_time_includes_children_that_nobody_waits_for():
    code = """
import os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for _ in range(10):
    if not os.fork():
        while time.process_time() < 0.1: pass
        os._exit(0)
try: os.wait()
except ChildProcessError: pass"""
    assert run_python(code, cpu_seconds=0.3, wall_seconds=60).status == "time"


@pytest.mark.parametrize("command", ["sleep 100", "kill -STOP $$", "while :; do echo >&2; sleep 0.02; done"])
def test_a_program_that_waits_stops_at_its_wall_time(command):
    assert run_shell(command, wall_seconds=0.2).status == "time"


def test_a_busy_core_does_not_use_up_wall_time(backend, monkeypatch):
    core = backend.cores[0]
    monkeypatch.setattr(pool, "_setup", replace(backend, cores=(core,)))
    busy_processes = [
        subprocess.Popen(["sh", "-c", "while :; do :; done"], start_new_session=True) for _ in range(6)
    ]
    try:
        for process in busy_processes:
            os.sched_setaffinity(process.pid, [core])
        outcome = run_python(
            "import time\nwhile time.process_time() < 0.2: pass", cpu_seconds=1, wall_seconds=0.3
        )
    finally:
        for process in busy_processes:
            process.kill()
            process.wait()
    assert outcome.status == "ok"


@pytest.mark.parametrize(
    "code",
    [
        "b'x' * (100 << 20)",
        "import os, time; os.fork(); os.fork(); x = b'x' * (30 << 20); time.sleep(100)",
        "import time; x = b'x' * (35 << 20); open('/dev/shm/x', 'wb').write(x); time.sleep(100)",
    ],
    ids=["alone", "among children", "in files"],
)
def test_memory(code):
    assert run_python(code, memory_mb=64).status == "memory"


def test_memory_that_children_share_counts_once():
    code = "import os, time; x = b'x' * (30 << 20); os.fork(); os.fork(); time.sleep(0.1)"
    assert run_python(code, memory_mb=64).status == "ok"


def test_a_large_result_is_not_charged_to_the_next_program():
    limits = sandbox.Limits(output_bytes=100 << 20)
    assert len(sandbox.run(["head", "-c", "80M", "/dev/zero"], limits=limits).stdout) == 80 << 20
    assert run_shell("true").memory_mb < 30


def test_address_space():
    assert b"MemoryError" in run_python("bytearray(200 << 20)", address_space_mb=128).stderr


@pytest.mark.parametrize("command", ["yes", "yes >&2"])
def test_output(command):
    outcome = run_shell(command, output_bytes=1000)
    assert outcome.status == "output"
    assert len(outcome.stdout + outcome.stderr) == 1000


@pytest.mark.parametrize(
    "code",
    [
        "open('x', 'wb').write(bytes(3 << 20))",
        "for i in range(99): open(f'/tmp/{i}', 'wb').write(bytes(1 << 19))",
        "for i in range(9999): open(f'/dev/shm/{i}', 'wb')",
    ],
    ids=["one file", "many files", "empty files"],
)
def test_disk(code):
    assert run_python(code, disk_mb=1).status == "disk"


def test_input_files_do_not_count_as_written():
    outcome = sandbox.run(["true"], files={"big": bytes(3 << 20)}, limits=sandbox.Limits(disk_mb=1))
    assert outcome.status == "ok"


def test_processes():
    assert run_python(FORKS, processes=10).stdout == b"10\n"


def test_the_limit_on_processes_cannot_be_set():
    code = "import resource as r; r.setrlimit(r.RLIMIT_NPROC, r.getrlimit(r.RLIMIT_NPROC))"
    assert b"not allowed" in run_python(code).stderr


def test_a_detached_child_ends_with_its_parent():
    assert run_shell("(trap '' TERM HUP; exec setsid sleep 1000) & sleep 0.05").status == "ok"


def test_locked_and_deep_directories_are_removed():
    code = """
import os
for _ in range(300):
    os.mkdir("subdir" * 5); os.chdir("subdir" * 5); os.chmod("..", 0) if _ else None
for top in ("/tmp", "/sandbox"):
    try: os.chmod(top, 0)
    except PermissionError: pass"""
    assert run_python(code).status == "ok"
