import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from terrarium import sandbox
from terrarium.sandbox import container, pool
from tests.sandbox.backends import require_backend, run_shell

HARNESS = """
import os, sys, time
from terrarium import sandbox
sandbox.set_backend(sandbox.prepare_backend(*sys.argv[1:3]))
limits = sandbox.Limits(wall_seconds=1000)
with sandbox.start_interactive(["sh", "-c", "echo up; exec sleep " + sys.argv[3]], limits=limits) as session:
    session.receive()
    child = os.fork()
    if not child:  # It must not keep its parent's sandbox alive.
        time.sleep(300)
    print(child, flush=True)
    session.receive()
"""


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def list_containers(owner):
    with container.connect_docker() as client:
        return client.api.containers(all=True, filters={"label": f"{container.OWNER_LABEL}={owner}"})


def kill_instance(instance):
    if isinstance(instance.transport, container.Container):
        with container.connect_docker() as client:
            client.api.remove_container(instance.transport.id, force=True)
    else:
        [supervisor] = psutil.Process(instance.transport._process.pid).children()
        supervisor.kill()
        instance.transport._process.wait()


@pytest.mark.parametrize("name", ["docker", "bubblewrap"])
def test_nothing_outlives_a_killed_harness(name):
    require_backend(name)
    owner, seconds = os.urandom(8).hex(), f"1000.{os.getpid()}"

    def is_sleeping():
        return any(
            process.info["cmdline"] == ["sleep", seconds] for process in psutil.process_iter(["cmdline"])
        )

    command = [sys.executable, "-c", HARNESS, name, owner, seconds]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as harness:
        child = int(harness.stdout.readline())
        try:
            wait_until(is_sleeping)
            harness.kill()
            wait_until(lambda: not is_sleeping() and not (name == "docker" and list_containers(owner)))
        finally:
            harness.kill()
            os.kill(child, signal.SIGKILL)


def test_prepare_removes_only_the_stale_containers_of_its_owner():
    image = require_backend("docker").image
    first_owner, second_owner = os.urandom(8).hex(), os.urandom(8).hex()
    with container.connect_docker() as client:
        stale, other = (
            client.api.create_container(image, "true", labels={container.OWNER_LABEL: owner})["Id"]
            for owner in (first_owner, second_owner)
        )
    try:
        sandbox.prepare_backend("docker", first_owner)
        assert stale not in [entry["Id"] for entry in list_containers(first_owner)]
        assert [entry["Id"] for entry in list_containers(second_owner)] == [other]
    finally:
        container.remove_stale_containers(second_owner)


def test_a_sandbox_removed_during_a_job_is_no_result(backend):
    with pytest.raises(sandbox.SandboxError), sandbox.start_interactive(["cat"]) as session:
        session.send("ready")
        session.receive()
        kill_instance(session._instance)
        try:
            session.receive()
        except Exception:
            pytest.fail("an evaluator could have turned this into a score")
    assert run_shell("true").status == "ok"


def test_a_sandbox_removed_while_idle_is_replaced(backend):
    with pool.borrow_instance() as instance:
        pass
    kill_instance(instance)
    wait_until(lambda: pool._has_ended(instance))
    assert run_shell("true").status == "ok"


def test_an_interrupted_sandbox_is_not_reused(backend):
    with pytest.raises(KeyboardInterrupt), sandbox.start_interactive(["sleep", "1000"]):
        raise KeyboardInterrupt
    assert run_shell("echo fresh").stdout == b"fresh\n"


SUSPENDED = """
from terrarium import sandbox
sandbox.set_backend(sandbox.prepare_backend("bubblewrap"))
work = "import time; print('up')\\nfor _ in range(20): time.sleep(0.02)"
with sandbox.start_interactive(["python3", "-c", work], limits=sandbox.Limits(wall_seconds=1.5)) as session:
    print(session.receive(), flush=True)
print(session.outcome.status)
"""


@pytest.mark.parametrize("with_sandbox", [False, True])
def test_time_spent_suspended_counts_against_no_limit(with_sandbox):
    require_backend("bubblewrap")
    with subprocess.Popen([sys.executable, "-c", SUSPENDED], stdout=subprocess.PIPE, text=True) as harness:
        assert harness.stdout.readline() == "up\n"
        top = psutil.Process(harness.pid)
        stopped = [top, *(top.children(recursive=True) if with_sandbox else [])]
        for process in stopped:
            process.suspend()
        time.sleep(2)
        for process in reversed(stopped):
            process.resume()
        assert harness.stdout.read() == "ok\n"
