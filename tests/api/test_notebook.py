"""The API in a real Jupyter kernel, and under an interrupt."""

import asyncio
import json
import signal
import threading

import pytest
from jupyter_client.manager import start_new_kernel

import terrarium
from terrarium import OptimizeAnythingConfig as Config
from tests.api.test_api import MODEL
from tests.support.endpoint import make_block
from tests.support.lab import wait_until

CELL = f"""
import terrarium

def evaluate(candidate):
    print("not for the notebook")
    return SCALE * float(candidate)

SCALE, config = 2, terrarium.OptimizeAnythingConfig("refine", 5, 1)
result = terrarium.optimize_anything("0", evaluator=evaluate, config=config, model={MODEL}, **more)
result
"""


def block_reply(lab, number, release_event):
    """Script increasing replies, and block reply `number` until `release_event` is set."""

    async def generate_reply(request):
        turn = len(lab.endpoint.requests)
        while turn == number and not release_event.is_set():
            await asyncio.sleep(0.01)
        return make_block(turn)

    lab.endpoint.script = generate_reply


def test_a_notebook_shows_progress_then_a_summary_and_an_interrupt_keeps_the_best(lab):
    block_reply(lab, 3, release_event := threading.Event())
    manager, client = start_new_kernel(cwd=str(lab.directory), startup_timeout=200)
    printed, displayed, interrupts = [], [], [manager.interrupt_kernel]

    def handle_message(message):
        content = message["content"]
        printed.append(content.get("text", ""))
        displayed.append(text := content.get("data", {}).get("text/plain", ""))
        if interrupts and ["task", "4"] in map(str.split, text.splitlines()) and lab.endpoint.requests[2:]:
            interrupts.pop()()
        if "Stopping" in printed[-1]:
            release_event.set()

    def run_cell(code):
        printed.clear()
        assert (
            client.execute_interactive(code, output_hook=handle_message, timeout=200)["content"]["status"]
            == "ok"
        )
        return "".join(printed), [output for output in displayed if output][-1]

    try:
        text, result = run_cell("more = {}" + CELL)
        assert "Selection score: 0 -> 4" in text and "best_candidate='2" in result and len(result) < 400
        resume = text.partition("make the same call with ")[2].strip().removesuffix(".")
        text, result = run_cell(f"more = dict({resume})" + CELL)
    finally:
        release_event.set()
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert "Scored again:    0 -> 8 (+8)" in text and len(lab.endpoint.requests) == 4
    assert len(text.splitlines()) < 12 and "\x1b" not in text and "not for the notebook" not in text


@pytest.mark.parametrize("kind", ["vote", "adaptive_sequential"])
def test_an_interrupted_composition_gives_its_best_and_ends_as_if_it_had_not_been(lab, kind):
    seen = []  # Mutating this list must not change the task's version.

    def evaluate_candidate(candidate):
        seen.append(candidate)
        if len(seen) == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            wait_until(lambda: False)
        return float(candidate)

    def run_optimizer():
        configs = [Config("refine", 5, 1), Config("best_of_n", 5, 1)]
        keywords = {"model": MODEL, "in_process": True, "deterministic": True, "out": lab.out, "workers": 1}
        keywords |= {"slices": 2} if kind == "adaptive_sequential" else {}
        return getattr(terrarium, f"optimize_{kind}")(
            "0", evaluator=evaluate_candidate, configs=configs, **keywords
        )

    early = run_optimizer()
    assert (early.metadata["stop_reason"], early.metadata["accepted"]) == ("interrupted", False)
    assert (
        early.best_score
        == float(early.best_candidate)
        == lab.query_value("SELECT MAX(score) FROM evaluations")
        > 0
    )
    complete = run_optimizer()
    assert complete.metadata["accepted"] and complete.total_evals > early.total_evals
    assert not lab.query_rows("SELECT * FROM stages WHERE status != 'done'")


def test_an_interrupted_command_writes_the_answer_so_far(lab):
    lab.write_task()
    block_reply(lab, 3, release_event := threading.Event())
    arguments = ["optimizer=refine", "budget.usd=1", "budget.evals=10000", "report=none", f"out={lab.out}"]
    with lab.start("optimize", "number", *lab.endpoint.arguments, *arguments) as process:
        wait_until(lambda: lab.endpoint.requests[2:])
        process.send_signal(signal.SIGINT)
        next(line for line in process.stdout if "Stopping" in line)
        release_event.set()
        assert "The same command resumes" in process.communicate()[1] and process.returncode == 1
    assert (lab.out / "unscored.txt").read_text().strip() == "2"
    assert json.loads((lab.out / "result.json").read_text())["stop_reason"] == "interrupted"
