import os
import random
import signal
import sqlite3
import time
from collections import Counter
from contextlib import closing, suppress

import psutil
import pytest

from terrarium._util.hashing import compute_digest
from terrarium.sandbox.container import OWNER_LABEL, connect_docker
from tests.sandbox.backends import require_backend
from tests.support.endpoint import ScriptedReply, make_number_reply
from tests.support.lab import wait_until

RESULTS = "SELECT task, optimizer, seed, status, stop_reason, start_score, score, answer IS NULL, evals, calls, diverged FROM runs ORDER BY 1, 2, 3"  # noqa: E501
CURVES = "SELECT optimizer, seed, points.evals, points.score FROM points JOIN runs ON id=run ORDER BY 1, 2, points.rowid"  # noqa: E501
KILLS = int(os.environ.get("TERRARIUM_TEST_KILLS", 4))


def find_marked_processes(mark):
    """Return the processes that inherited `mark`."""
    processes = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("TEST_MARK") == mark and process.status() != psutil.STATUS_ZOMBIE:
                processes.append(process)
    return processes


def read_recorded_seeds(lab):
    replies = "SELECT json ->> 'id' AS id FROM calls JOIN documents ON documents.id = reply"
    return {int(row["id"].removeprefix("chatcmpl-")) for row in lab.query_rows(replies)}


@pytest.mark.timeout(120 + 20 * KILLS)
def test_kills_at_random_moments_lose_nothing_and_change_no_result(lab):
    lab.write_task(
        evaluator="import time\ndef evaluate(c):\n    time.sleep(0.003)\n    return int(c) / 2**31 * 100"
    )
    lab.endpoint.script = lambda request: ScriptedReply(f"```\n{request['seed']}\n```", delay=0.01)
    optimizers = "optimizers=[refine,gepa,autoresearch,meta_harness,omni-gepa,race]"
    arguments = [
        optimizers,
        "budget.evals=18",
        f"seeds={1 + KILLS // 4}",
        "sandbox=bubblewrap",
        "concurrency=4",
    ]
    lab.run_sweep(*arguments)
    expected, calls = (lab.query_rows(RESULTS), lab.query_rows(CURVES)), len(lab.endpoint.billed)
    lab.out, lab.endpoint.billed, lab.endpoint.microusd = lab.directory / "killed", [], 0

    rng, mark, recorded = random.Random(0), str(lab.directory), set()
    for _ in range(KILLS):
        before = len(lab.endpoint.billed)
        process = lab.start(*lab.build_sweep_arguments(*arguments), env=os.environ | {"TEST_MARK": mark})
        moment = before + rng.randint(1, calls // KILLS // 2)
        wait_until(lambda moment=moment: len(lab.endpoint.billed) >= moment)
        time.sleep(rng.random() / 100)
        process.kill()
        assert process.wait() == -signal.SIGKILL
        process.communicate()
        wait_until(lambda: not find_marked_processes(mark) and not lab.endpoint.in_flight)
        assert not recorded & {request["seed"] for request in lab.endpoint.billed[before:]}
        assert lab.billed >= lab.endpoint.usd
        recorded = read_recorded_seeds(lab)
    lab.run_sweep(*arguments)

    assert (lab.query_rows(RESULTS), lab.query_rows(CURVES)) == expected
    repeats = sum(times - 1 for times in Counter(request["seed"] for request in lab.endpoint.billed).values())
    assert repeats <= lab.query_value("SELECT COUNT(*) FROM calls WHERE state='reserved'")
    assert lab.billed >= lab.endpoint.usd


def test_a_call_in_flight_at_a_kill_is_billed_and_the_stage_keeps_its_full_budget(lab):
    lab.write_task()
    lab.write_engine("sampler")
    lab.endpoint.script = lambda request: ScriptedReply(
        make_number_reply(request), output_tokens=200, delay=30 * (len(lab.endpoint.billed) == 2)
    )
    arguments = ["optimizers=[sampler]", "budget.usd=0.012"]
    process = lab.start(*lab.build_sweep_arguments(*arguments))
    wait_until(lambda: len(lab.endpoint.billed) == 3)
    assert "another sweep is running" in lab.run_sweep(*arguments, status=2).err
    process.kill()
    process.communicate()
    lab.run_sweep(*arguments)
    assert 0.0113 < lab.read_runs()["sampler"]["usd"] <= 0.012 < lab.endpoint.usd <= lab.billed


@pytest.mark.parametrize("way", ["SIGINT", "SIGTERM", "STOP"])
def test_a_stop_waits_for_paid_calls_and_resumes_with_nothing_paid_twice(lab, way):
    lab.write_task()
    lab.write_engine("sampler")
    lab.endpoint.script = lambda request: ScriptedReply(
        make_number_reply(request), delay=2 * (len(lab.endpoint.billed) == 3)
    )
    arguments = ["optimizers=[sampler]", "budget.evals=6"]
    process = lab.start(*lab.build_sweep_arguments(*arguments))
    wait_until(lambda: len(lab.endpoint.billed) == 4)
    (lab.out / "STOP").touch() if way == "STOP" else process.send_signal(getattr(signal, way))
    _, errors = process.communicate()
    assert process.returncode == 1 and "the same command resumes" in errors and "Traceback" not in errors
    assert lab.query_rows("SELECT DISTINCT state FROM calls") == [{"state": "done"}]
    lab.run_sweep(*arguments)
    assert lab.read_runs()["sampler"]["calls"] == len(lab.endpoint.billed) and lab.billed == lab.endpoint.usd


def test_an_engine_that_diverges_on_resume_keeps_its_best_and_is_marked(lab):
    first = "if not os.path.exists('ran'):\n    open('ran', 'w')\n    server.evaluate('90')\n"
    lab.write_engine(
        "wanderer",
        first + "    open('out/STOP', 'w')\n    time.sleep(60)\nfor n in range(9): server.evaluate(f'{n}.5')",
    )
    arguments = ["optimizers=[wanderer]", "budget.evals=3"]
    lab.run_sweep(*arguments, status=1)
    assert "could not retrace" in " ".join(lab.run_sweep(*arguments, "report=quick").out.split())
    run = lab.read_runs()["wanderer"]
    assert (run["score"], run["evals"], run["diverged"]) == (90, 3, 1)


def test_shell_commands_and_concurrent_requests_replay_in_any_order(lab):
    body = """
    noise = server.shell("head -c 8 /dev/urandom | base64", {}).output
    prompts = [noise + str(n % 2) for n in range(6)]
    again = os.path.exists("ran")
    for prompt in reversed(prompts) if again else prompts:
        server.evaluate(server.complete(prompt).text.strip("`\\n"))
    if not again:
        open("ran", "w"), open("out/STOP", "w"), time.sleep(60)
    """
    lab.write_engine("mixer", body, uses_shell=True)
    lab.run_sweep("optimizers=[mixer]", status=1)
    lab.run_sweep("optimizers=[mixer]")
    assert (len(lab.endpoint.requests), lab.read_runs()["mixer"]["diverged"]) == (6, 0)


def test_a_sweep_extends_but_refuses_any_change_of_conditions(lab):
    engine = lab.write_engine("sampler")
    arguments = ["optimizers=[sampler]", "budget.evals=2"]
    lab.run_sweep(*arguments)
    first, calls = lab.query_rows("SELECT * FROM runs"), len(lab.endpoint.requests)
    engine.write_text("# A comment changes nothing.\n" + engine.read_text())
    lab.run_sweep(*arguments)
    assert len(lab.endpoint.requests) == calls
    lab.write_task("other")
    arguments += ["seeds=2", "tasks=[number,other]", "optimizers=[sampler,refine]"]
    lab.run_sweep(*arguments)
    assert (
        lab.query_rows("SELECT * FROM runs")[:1] == first
        and lab.query_value("SELECT COUNT(*) FROM runs") == 8
    )

    calls = len(lab.endpoint.requests)
    for change, expected_message in {
        "budget.evals=3": "budget.evals = 2, and now it is 3",
        "model.name=other": "model.name",
        "model.price.input=2": "model.price.input",
        "engines.refine.minibatch=2": "engines.refine.minibatch",
    }.items():
        assert expected_message in lab.run_sweep(*arguments, change, status=2).err
    lab.write_task("other", seed="1")
    assert "tasks.other.version" in lab.run_sweep(*arguments, status=2).err
    lab.write_engine("sampler", "pass")
    assert "engines.sampler.version" in lab.run_sweep(*arguments, "tasks=[number]", status=2).err
    assert len(lab.endpoint.requests) == calls


def test_a_full_disk_stops_the_sweep_and_loses_nothing(lab):
    import resource

    lab.write_task()
    lab.write_engine(
        "wordy", "for n in range(40): server.evaluate(server.complete(str(n) * 20000).text.strip('`\\n'))"
    )
    process = lab.start(*lab.build_sweep_arguments("optimizers=[wordy]"))
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
    _, errors = process.communicate()
    assert process.returncode == 1 and "cannot write" in errors and "Traceback" not in errors
    recorded, before = read_recorded_seeds(lab), len(lab.endpoint.billed)
    assert 0 < len(recorded) < 40 and lab.billed >= lab.endpoint.usd
    lab.run_sweep("optimizers=[wordy]")
    assert lab.read_runs()["wordy"]["calls"] == 40
    assert not recorded & {request["seed"] for request in lab.endpoint.billed[before:]}


def test_a_damaged_or_newer_ledger_is_refused_and_not_modified(lab):
    lab.run_sweep("optimizers=[zero_shot]")
    ledger = lab.out / "ledger.sqlite"
    intact = ledger.read_bytes()
    with closing(sqlite3.connect(ledger)) as db:
        page = db.execute("SELECT rootpage FROM sqlite_master WHERE name='parents'").fetchone()[0]
        db.execute("PRAGMA user_version = 99")
    start = (page - 1) * 4096
    for content, cause in [
        (ledger.read_bytes(), "newer Terrarium"),
        (b"not a database, " * 100, "damaged"),
        (intact[: len(intact) // 2], "damaged"),
        (intact[:start] + b"\xff" * 4096 + intact[start + 4096 :], "damaged"),
    ]:
        ledger.write_bytes(content)
        assert cause in lab.run_sweep("optimizers=[zero_shot]", "seeds=2", status=2).err
        assert ledger.read_bytes() == content
    assert len(lab.endpoint.requests) == 1


def list_containers(lab):
    owner = compute_digest(str(lab.out.resolve())).hex()[:16]
    with connect_docker() as client:
        return client.api.containers(all=True, filters={"label": f"{OWNER_LABEL}={owner}"})


def test_a_kill_leaves_no_container(lab):
    require_backend("docker")
    lab.write_task(
        evaluator="from terrarium import sandbox\ndef evaluate(c): return sandbox.run(['sleep', c]).exit_code"
    )
    lab.write_engine("sleeper", "open('asked', 'w')\nserver.evaluate('15')")
    process = lab.start(*lab.build_sweep_arguments("optimizers=[sleeper]", "sandbox=docker"))
    wait_until(lambda: (lab.directory / "asked").exists() and list_containers(lab))
    process.kill()
    process.communicate()
    wait_until(lambda: not list_containers(lab), timeout=12)
