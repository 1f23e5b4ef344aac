"""The real coding agents, from their PyPI packages, against scripted providers."""

import json

import pytest
from anthropic.types.message_create_params import MessageCreateParamsStreaming

from terrarium import lacking
from terrarium.toolkit.agent.coding.programs import ClaudeCode, Codex
from tests.models.service import KEY, assert_conforms, make_stream
from tests.models.test_claude import THOUGHT, make_events
from tests.models.test_responses import MESSAGE_ITEM, make_response
from tests.sandbox.backends import require_backend
from tests.support.prerequisites import require_extra

pytestmark = pytest.mark.extras


def make_claude_reply(command, turn):
    if not command:
        return make_stream(*make_events({"type": "text", "text": "Done."}))
    use = {"type": "tool_use", "id": f"toolu_{turn}", "name": "Bash", "input": {"command": command}}
    return make_stream(*make_events(THOUGHT, use, stop="tool_use"))


def make_codex_reply(command, turn):
    call = {"type": "function_call", "call_id": f"call_{turn}", "name": "exec_command"}
    return make_response(call | {"arguments": json.dumps({"cmd": command})} if command else MESSAGE_ITEM)


# The kind, its script, its model, and what the scripted usage costs a call.
AGENTS = {
    "claude_code": (
        ClaudeCode,
        make_claude_reply,
        ["model=anthropic"],
        (45 + 2455 + 500 * 1.25 + 90 * 1000) / 1e6,
    ),
    "codex": (Codex, make_codex_reply, ["model=openai", "model.name=gpt-5.2"], (3000 + 90 * 1000) / 1e6),
}


@pytest.fixture(params=AGENTS)
def run(request, lab, service, monkeypatch):
    kind, script, model, price = AGENTS[request.param]
    require_extra(lacking(kind.package, kind.version))
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "A_SECRET"):
        monkeypatch.setenv(name, KEY)
    lab.write_task()

    def run(engine, commands, *arguments):
        """The model runs `commands` in turn, with None for an end of its turn, and then repeats `true`."""
        remaining_commands = iter(commands)
        service.answers = [
            lambda received: script(
                next(remaining_commands, "true") if is_model_call(received) else None, len(service.requests)
            )
        ]
        prices = ["model.price.input=1", "model.price.output=1000", "model.max_output_tokens=100"]
        done = lab.run(
            *("sweep", "tasks=[number]", f"optimizers=[{engine}]", f"engines.{engine}.agent={request.param}"),
            *(
                *model,
                f"model.base_url={service.url}/v1",
                *prices,
                "report=quick",
                f"out={lab.out}",
                *arguments,
            ),
        )
        assert done.status == 0, done.err
        received = list(filter(is_model_call, service.requests))
        assert lab.billed == pytest.approx(price * len(received))
        for model_call in received if kind is ClaudeCode else ():
            assert_conforms(model_call.body, MessageCreateParamsStreaming)
        return lab.read_runs()[engine], json.dumps(received[-1].body)

    return run


def is_model_call(received):
    return not received.path.endswith("count_tokens")


@pytest.mark.parametrize("backend", ["bubblewrap", "docker"])
def test_it_evaluates_continues_stays_isolated_and_stops_at_the_cap(run, lab, service, backend):
    require_backend(backend)
    connect = f"import socket; socket.create_connection(('127.0.0.1', {service.server_port}))"
    commands = [
        """echo 41 > candidate.txt; evaluate '{"note": "first"}'""",
        None,
        f'env; cat history/results.tsv {lab.directory}/tasks/number/evaluate.py; python3 -c "{connect}"',
        "echo 57 > candidate.txt",
    ]
    result, last = run("autoresearch", commands, "budget.usd=0.7", f"sandbox={backend}")
    assert (result["status"], result["stop_reason"], result["evals"], result["score"]) == (
        "done",
        "usd",
        2,
        57,
    )
    assert 0.45 < result["usd"] <= 0.7
    for seen in (
        "Attempt 1: 41",
        "Go on with a different idea",
        "41\\tfirst",
        "ConnectionRefused",
        "No such file",
    ):
        assert seen in last
    assert KEY not in last and "TERRARIUM_TOKEN" not in last


def test_each_round_of_meta_harness_is_a_fresh_agent(run):
    commands = [f"echo {score} > candidate.txt; submit # round{score}" for score in (5, 9, 7)]
    arguments = ["engines.meta_harness.k=1", "budget.usd=5", "budget.evals=3", "sandbox=bubblewrap"]
    result, last = run("meta_harness", commands, *arguments)
    assert (result["stop_reason"], result["calls"], result["score"]) == ("evals", 3, 9)
    assert "# round9" not in last


def test_an_agent_whose_format_the_provider_lacks_is_refused(run, lab):
    done = lab.run_sweep("optimizers=[autoresearch]", "engines.autoresearch.agent=claude_code", status=2)
    assert "/v1/messages" in done.err and "model=anthropic" in done.err and not lab.endpoint.requests
