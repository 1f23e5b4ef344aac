"""Ollama's own API. The replies have the shape that Ollama 0.24 gives."""

import json

import pytest
from openai.types.chat import ChatCompletion

from terrarium.models.provider import OVERFLOW, Usage
from tests.models.service import REQUEST, TOOLS, Answer

LOADED = {"model": "m", "message": {"role": "assistant", "content": ""}, "done": True, "done_reason": "load"}


def make_reply(**fields):
    message = {"role": "assistant", "content": "Hi", **fields}
    return Answer(
        LOADED | {"message": message, "done_reason": "stop", "prompt_eval_count": 20, "eval_count": 5}
    )


@pytest.fixture
def ollama(connect, service):
    def start(*answers, window=4096, **overrides):
        running = [
            {"name": "other:latest", "context_length": 8},
            {"name": "m:latest", "context_length": window},
        ]
        service.answers = [Answer(LOADED), Answer({"models": running}), *answers]
        return connect("ollama", **overrides)

    return start


def test_a_call_may_not_be_cut_and_the_window_is_checked_once(ollama, service):
    model = ollama(make_reply(), reasoning_effort="none")
    form = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"type": "object"}}}
    model()
    completion = model(
        REQUEST | {"temperature": 0, "stop": "END", "response_format": form}, 123, 2**40 + 9, True
    )
    assert [(recorded.method, recorded.path) for recorded in service.requests] == [
        ("POST", "/api/chat"),
        ("GET", "/api/ps"),
        *[("POST", "/api/chat")] * 2,
    ]
    assert service.requests[-1].body == REQUEST | {
        "model": "m",
        "stream": False,
        "truncate": False,
        "shift": False,
        "think": False,
        "format": {"type": "object"},
        "options": {"temperature": 0, "top_p": 1, "num_predict": 123, "seed": 9, "stop": ["END"]},
    }
    assert ChatCompletion.model_validate(completion.body).choices[0].message.content == "Hi"
    assert (completion.usage, model.chunks[0]["choices"][0]["delta"]["content"]) == (Usage(20, 5), "Hi")


def test_a_tool_call_and_its_thinking_go_back(ollama, service):
    function = {"name": "read", "arguments": {"path": "é.py"}}
    model = ollama(make_reply(content="", thinking="Hm.", tool_calls=[{"function": function}]))
    completion = model(REQUEST | {"tools": TOOLS})
    choice = ChatCompletion.model_validate(completion.body).choices[0]
    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, json.loads(call.function.arguments)) == ("tool_calls", {"path": "é.py"})
    result = {"role": "tool", "tool_call_id": call.id, "content": "text"}
    model(
        {"messages": [*REQUEST["messages"], completion.body["choices"][0]["message"], result], "tools": TOOLS}
    )
    assert service.requests[-1].body["tools"] == TOOLS
    assert service.requests[-1].body["messages"][1:] == [
        {
            "role": "assistant",
            "content": "",
            "thinking": "Hm.",
            "tool_calls": [{"id": call.id, "function": function}],
        },
        result | {"tool_name": "read"},
    ]


def test_a_long_prompt_is_refused(ollama):
    error = ollama(Answer({"error": "the input length exceeds the context length"}, 400)).get_failure()
    assert (error.kind, error.code) == ("rejected", OVERFLOW)


def test_a_window_smaller_than_configured_stops_the_sweep(ollama, service):
    error = ollama(make_reply(), window=2048).get_failure()
    assert (error.kind, len(service.requests)) == ("fatal", 2)
    assert "OLLAMA_CONTEXT_LENGTH=4096" in str(error)
    assert "model.context_tokens=2048" in str(error)


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (Answer({"error": '"m" does not support thinking'}, 400), "fatal"),
        (Answer({"error": 'invalid think value: "xhigh"'}, 400), "fatal"),
        (Answer(LOADED | {"done": False}), "dropped"),
        (Answer({"done": True}), "dropped"),
    ],
)
def test_other_failures(ollama, answer, kind):
    assert ollama(answer).get_failure().kind == kind
