"""Evaluators defined in a script or a notebook."""

import asyncio
import contextvars
import importlib
import json
import os
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import openai
import pytest

import terrarium
from terrarium import OptimizeAnythingConfig as Config
from terrarium.server.evaluation.concurrency import MAX_OVERSUBSCRIPTION, AdaptiveConcurrency
from tests.api.test_api import MODEL
from tests.support.endpoint import KEY, Endpoint, ScriptedReply, make_block

STATE = contextvars.ContextVar("state", default=0)


def run_optimize(lab, evaluator, seed="0", **keywords):
    config = Config("zero_shot", max_token_cost=1, output_dir=lab.out)
    keywords = {"model": MODEL, "deterministic": True} | keywords
    return terrarium.optimize_anything(seed, evaluator=evaluator, config=config, **keywords)


@pytest.mark.parametrize("in_process", [None, True])
def test_an_evaluator_sees_what_its_caller_has_set(lab, monkeypatch, in_process):
    (lab.directory / "mymetric.py").write_text("THRESHOLD = 10\n")
    monkeypatch.syspath_prepend(lab.directory)
    importlib.import_module("mymetric").THRESHOLD = 60
    monkeypatch.setattr(openai, "max_retries", 7)  # A library's settings, like those of `dspy.configure`.
    lab.endpoint.script, caller = lambda request: make_block(10), os.getpid()

    def evaluate_candidate(candidate):
        import mymetric

        assert (openai.max_retries, STATE.get(), os.getpid() == caller) == (7, 5, bool(in_process))
        return float(candidate) - mymetric.THRESHOLD

    STATE.set(5)
    assert run_optimize(lab, evaluate_candidate, in_process=in_process).best_score == -50


def test_a_fork_is_killed_at_its_timeout_and_does_not_affect_the_callers_connections(lab, monkeypatch):
    chat_request = {"model": "scripted", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}
    lab.endpoint.script = lambda request: make_block("hang")
    with (
        Endpoint(lambda request: "3") as external_endpoint,
        openai.OpenAI(base_url=external_endpoint.url, api_key=KEY) as client,
    ):
        monkeypatch.setattr(openai, "kept", client, raising=False)  # Hidden from resource detection.
        client.chat.completions.create(**chat_request)

        def evaluate_candidate(candidate):
            while candidate.startswith("hang"):
                time.sleep(1000)
            return float(openai.kept.chat.completions.create(**chat_request).choices[0].message.content)

        result = run_optimize(lab, evaluate_candidate, timeout=3)
        client.chat.completions.create(**chat_request)
    assert (result.best_score, result.total_evals) == (3, 1)
    # The fork opened a new connection, so its evaluations are marked as uncounted.
    assert lab.query_value("SELECT MIN(uncounted) FROM evaluations WHERE state='scored'") == 1


def test_an_sqlite_connection_is_used_in_its_creating_thread_and_the_run_resumes(lab, capsys):
    db, lock, calls = sqlite3.connect(":memory:"), threading.Lock(), []
    db.execute("CREATE TABLE seen (value)")
    lab.endpoint.script = lambda request: make_block(4)

    def evaluate_candidate(candidate, example):
        with lock:
            calls.append(example.pop())
        db.execute("INSERT INTO seen VALUES (?)", (float(candidate),))
        return float(candidate)

    rows = [[1], [2], [3]]
    first = run_optimize(lab, evaluate_candidate, dataset=rows)
    assert (first.best_score, rows) == (4, [[1], [2], [3]])
    assert db.execute("SELECT COUNT(*), MAX(value) FROM seen").fetchone() == (len(calls), 4)
    assert "runs in this process (it holds an object of type" in capsys.readouterr().out
    assert run_optimize(lab, evaluate_candidate, dataset=rows) == first
    db.close()


def test_an_evaluation_in_this_process_is_stopped_at_its_timeout(lab):
    stopped = threading.Semaphore(0)

    async def evaluate_candidate(candidate):
        try:
            await asyncio.sleep(float(candidate))
        except asyncio.CancelledError:
            stopped.release()
            raise
        return 1

    lab.endpoint.script = lambda request: make_block(1000)
    assert run_optimize(lab, evaluate_candidate, timeout=2).best_candidate == "0" and stopped.acquire(
        timeout=60
    )


def test_captured_clients_are_metered_to_the_requesting_run_and_the_caller_sees_no_change(lab):
    client, async_client, pool = openai.OpenAI(), openai.AsyncOpenAI(), ThreadPoolExecutor(2)
    made_later, before = [], dict(os.environ)

    def generate_reply(request):
        text = request["messages"][-1]["content"]
        return ScriptedReply("1", output_tokens=int(text), delay=0.02) if text.isdigit() else make_block(1)

    async def evaluate_candidate(candidate, example):
        chat_request = {"model": "solver", "messages": [{"role": "user", "content": candidate.strip()}]}
        await async_client.chat.completions.create(**chat_request)
        made_later.append(openai.OpenAI() if len(made_later) < 2 else None)
        for sync_client in (client, made_later[0]):
            await asyncio.wrap_future(pool.submit(sync_client.chat.completions.create, **chat_request))
        thread = threading.Thread(target=terrarium.complete, args=[candidate.strip()])
        thread.start()
        await asyncio.to_thread(thread.join)
        return 1

    for tokens in ("10", "100"):
        lab.write_engine(f"asks{tokens}", f"server.evaluate({tokens!r})")
    lab.endpoint.script = generate_reply
    task = terrarium.make_task(evaluator=evaluate_candidate, objective="Any.", dataset=range(6))
    terrarium.sweep(
        "optimizers=[asks10,asks100]", tasks=task, model=MODEL, budget={"usd": 1}, out=lab.out, report="none"
    )
    by_engine = lab.query_rows(
        "SELECT engine, COUNT(*) AS calls, SUM(output_tokens) AS tokens FROM calls "
        "JOIN stages ON stages.id = stage WHERE engine NOT NULL GROUP BY engine ORDER BY engine"
    )
    assert [tuple(row.values()) for row in by_engine] == [("asks10", 24, 240), ("asks100", 24, 2400)]
    assert lab.billed == pytest.approx(lab.endpoint.usd)
    assert not lab.query_value("SELECT MAX(uncounted) FROM evaluations")
    assert dict(os.environ) == before == pool.submit(dict, os.environ).result()
    chat_request = {"model": "mine", "max_tokens": 9, "messages": [{"role": "user", "content": "5"}]}
    assert client.chat.completions.create(**chat_request).model == "mine"
    pool.shutdown()


def test_a_captured_client_with_a_custom_url_and_an_open_connection_is_marked_uncounted(lab):
    chat_request = {"model": "own", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}
    with (
        Endpoint(lambda request: "3") as external_endpoint,
        openai.OpenAI(base_url=external_endpoint.url, api_key=KEY) as client,
    ):
        client.chat.completions.create(**chat_request)
        run_optimize(lab, lambda candidate: len(client.chat.completions.create(**chat_request).choices))
    assert lab.query_value("SELECT MIN(uncounted) FROM evaluations") == 1


@pytest.mark.parametrize("in_process", [False, True])
def test_evaluators_that_wait_run_more_than_one_a_core(lab, in_process):
    log = lab.directory.parent / f"{lab.directory.name}.log"

    def evaluate_candidate(candidate, example):
        for mark, seconds in (("+", 0.5), ("-", 0)):
            with log.open("a") as file:
                file.write(mark)
            time.sleep(seconds)
        return 1

    lab.endpoint.script = lambda request: make_block(0)
    run_optimize(lab, evaluate_candidate, dataset=range(2 * os.cpu_count() + 24), in_process=in_process)
    marks = log.read_text()
    assert max(2 * marks.count("+", 0, end) - end for end in range(len(marks))) > os.cpu_count()


def test_only_io_bound_evaluators_release_their_slots():
    for busy_share, expected in ((0.01, MAX_OVERSUBSCRIPTION), (0.9, 0)):
        waits, released = AdaptiveConcurrency(), []
        waits.record_cpu_fraction(busy_share)
        running = [waits.track_evaluation(lambda seen=released: seen.append(1)) for _ in range(100)]
        for context in running:
            context.__enter__()
        assert len(released) == expected


def test_a_timeout_caused_by_concurrency_fails_no_candidate(lab):
    one_at_a_time = threading.Lock()

    def evaluate_candidate(candidate, example):
        with one_at_a_time:
            time.sleep(0.1)
        return 1

    lab.endpoint.script = lambda request: make_block(0)
    run_optimize(lab, evaluate_candidate, dataset=range(30), timeout=1.5 + 0.1 * os.cpu_count())
    assert lab.query_rows("SELECT DISTINCT state FROM evaluations") == [{"state": "scored"}]


def test_evaluations_that_share_the_process_get_separate_output_and_packages(lab, capsys):
    lock = threading.Lock()

    def evaluate_candidate(candidate, example):
        print("before", example)
        with lock:
            [call] = terrarium.call_python(candidate, "f", [[]])
        print("after", example)
        return call.value

    seed = "import numpy\nf = lambda: float(numpy.ones(3).sum())"
    task = terrarium.make_task(seed, evaluator=evaluate_candidate, dataset=range(4), requirements="numpy")
    lab.write_engine("looks", "print(json.dumps(server.evaluate(task.seed_candidate)[1]['examples']))")
    terrarium.sweep(
        *lab.build_sweep_arguments("optimizers=[looks]")[1:],
        tasks=replace(task, capture_output=True),
        report="none",
    )
    [log] = lab.out.glob("logs/*looks.log")
    seen = [(evaluation["score"], evaluation["info"]["output"]) for evaluation in json.loads(log.read_text())]
    assert seen == [(3, f"before {n}\nafter {n}\n") for n in range(4)]
    assert "before" not in capsys.readouterr().out
