"""Time limits exclude suspension and queueing, and a judge worker leaks no processes or memory."""

import signal
import time
from contextlib import ExitStack

import psutil

import terrarium
from terrarium.sandbox import cores
from tests.support.lab import wait_until

ONCE = "server.evaluate('90')"


def test_a_suspension_during_the_final_scoring_costs_no_score(lab):
    evaluator = """
    import os, time

    def evaluate(candidate):
        if candidate == "90" and os.path.exists("../../searched"):
            open("../../final", "a").write(f"{os.getpid()} ")
            time.sleep(0.3)
        return int(candidate)
    """
    lab.write_task(evaluator=evaluator, timeout=2)
    lab.write_engine("once", f"{ONCE}\nopen('searched', 'w')")
    process = lab.start(*lab.build_sweep_arguments("optimizers=[once]"))
    final = lab.directory / "final"
    worker = psutil.Process(int(wait_until(lambda: final.exists() and final.read_text())))
    for number in (signal.SIGSTOP, signal.SIGCONT):
        process.send_signal(number), worker.send_signal(number)
        time.sleep(2.5 * (number == signal.SIGSTOP))
    assert process.wait() == 0, process.communicate()
    process.communicate()
    assert lab.read_runs()["once"]["score"] == 90 and len(final.read_text().split()) == 1


def test_waiting_for_cores_that_other_commands_hold_is_not_counted(lab, monkeypatch):
    evaluator = """
    import os, time
    from terrarium import sandbox

    def evaluate(candidate):
        if candidate == "90":
            open("../../asked", "w")
            while not os.path.exists("../../held"):
                time.sleep(0.01)
        return int(sandbox.run(["echo", candidate]).stdout)
    """
    monkeypatch.setenv("TERRARIUM_CACHE", str(lab.directory / "cache"))
    lab.write_task(evaluator=evaluator, timeout=2)
    lab.write_engine("once", ONCE)
    process = lab.start(*lab.build_sweep_arguments("optimizers=[once]", "sandbox=bubblewrap"))
    wait_until((lab.directory / "asked").exists)
    with ExitStack() as held:
        for core in cores.list_available_cores():
            held.callback(cores.locks.release_lock, cores.locks.wait_for_any([cores._get_lock_path(core)])[1])
        (lab.directory / "held").touch()
        time.sleep(2.5)
    process.communicate()
    assert lab.read_runs()["once"]["selection_score"] == 90


def test_a_final_scoring_that_fails_is_tried_again_and_then_named(lab):
    evaluator = """
    def evaluate(candidate):
        with open(f"{__file__}.log", "a+") as log:
            log.write(f"{candidate} "), log.seek(0)
            times = log.read().split().count(candidate)
        assert not (times == 2 or (times > 2 and candidate == "80")) or candidate == "0"
        return int(candidate)
    """
    lab.write_task(evaluator=evaluator)
    lab.write_engine("flaky", ONCE)
    lab.write_engine("lost", "server.evaluate('80')")
    lab.run_sweep("optimizers=[flaky,lost]")
    assert [run["score"] for run in lab.read_runs().values()] == [90, 0]
    assert "failed every final scoring: lost on number, seed 0." in " ".join(terrarium.load(lab.out).notes)


def test_an_evaluator_that_times_out_leaves_no_child(lab):
    evaluator = """
    import subprocess, time

    def evaluate(candidate):
        if candidate == "90":
            subprocess.run("setsid sleep 600 > /dev/null & echo $! > ../../child", shell=True)
            time.sleep(600)
        return 1
    """
    lab.write_task(evaluator=evaluator, timeout=0.5)
    gone = "os.path.exists('/proc/' + open('child').read().strip())"
    lab.write_engine(
        "once", f"{ONCE}\nfor _ in range(500):\n    time.sleep(0.01 * {gone})\nassert not {gone}"
    )
    lab.run_sweep("optimizers=[once]")
    assert not psutil.pid_exists(int((lab.directory / "child").read_text()))


def test_a_judge_worker_that_grows_is_replaced(lab):
    evaluator = """
    import os

    LEAK = []

    def evaluate(candidate):
        LEAK.append(b"x" * (200 << 20) if candidate != "0" else b"")
        return len(LEAK), {"pid": os.getpid()}
    """
    lab.write_task(evaluator=evaluator)
    lab.write_engine("many", "assert len({server.evaluate(str(n))[1]['pid'] for n in range(1, 5)}) == 2")
    lab.run_sweep("optimizers=[many]", "workers=1")
    assert lab.read_runs()["many"]["evals"] == 4
