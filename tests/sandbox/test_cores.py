import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from terrarium.sandbox import cores, locks
from tests.support.lab import wait_until

HOLDER = """
import time
from terrarium.sandbox import cores
with cores.claim_core((0,)):
    print(flush=True)
    time.sleep(300)"""


@pytest.fixture(autouse=True)
def isolated_locks(tmp_path, monkeypatch):
    monkeypatch.setenv("TERRARIUM_CACHE", str(tmp_path))


def test_a_core_has_one_job_at_a_time():
    held = []

    def run_job(_):
        with cores.claim_core((3, 5)) as core:
            held.append(core)
            time.sleep(0.002)
            sharing = held.count(core)
            held.remove(core)
        return core, sharing

    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(run_job, range(100))) == {(3, 1), (5, 1)}


def test_another_process_holds_its_core_until_it_dies():
    with subprocess.Popen([sys.executable, "-c", HOLDER], stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with cores.claim_core((0,), wait=False) as taken:
            holder.kill()
    with cores.claim_core((0,), wait=False) as freed:
        assert (taken, freed) == (None, 0)


def test_a_thread_shares_the_core_that_it_has():
    with cores.claim_core((0,)) as outer, cores.claim_core((0,)) as inner:
        assert outer == inner == 0


def test_suspended_processes_keep_neither_a_core_nor_the_head_of_the_queue(monkeypatch):
    reported = []
    monkeypatch.setattr(cores, "on_wait", reported.append)
    with subprocess.Popen([sys.executable, "-c", HOLDER], stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with subprocess.Popen([sys.executable, "-c", HOLDER]) as queued:
            try:
                wait_until(lambda: f" {queued.pid} " in Path("/proc/locks").read_text())
                queued.send_signal(signal.SIGSTOP)
                holder.send_signal(signal.SIGSTOP)
                with cores.claim_core((0,)) as core:
                    assert (core, reported) == (0, [True, False])
            finally:
                holder.kill()
                queued.kill()


def test_a_running_holder_keeps_its_core_and_only_a_real_wait_is_reported(monkeypatch):
    reported = []
    monkeypatch.setattr(cores, "on_wait", reported.append)

    def acquire_core():
        with cores.claim_core((0,)) as core:
            return core

    with ThreadPoolExecutor(2) as threads:
        with cores.claim_core((0,)):
            assert reported == []
            waiters = [threads.submit(acquire_core), threads.submit(acquire_core)]
            time.sleep(3 * locks.CHECK_SECONDS)
            assert reported == [True] and not any(waiter.done() for waiter in waiters)
        assert [waiter.result() for waiter in waiters] == [0, 0]
    assert reported == [True, False]
