"""What is written to a cache that charges for it."""

import pytest
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from openrouter.components import ChatRequest

from terrarium.models.config import ModelConfig
from tests.models.service import REQUEST, TOOLS, assert_conforms, make_completion, make_stream
from tests.models.test_claude import SONNET, TEXT, make_events
from tests.models.test_responses import MESSAGE_ITEM, REDIRECT_ERROR, make_response

SYSTEM, (USER,) = {"role": "system", "content": "The task."}, REQUEST["messages"]
ONE_CALL = {"messages": [SYSTEM, USER]}
CONVERSATIONS = [
    ONE_CALL | {"tools": TOOLS},
    {"messages": [SYSTEM, USER, {"role": "assistant", "content": "Hi"}, USER]},
]


@pytest.mark.parametrize("provider", ["anthropic", "openrouter"])
def test_claude_caches_a_system_prompt_and_a_conversation_only(connect, service, provider):
    direct = provider == "anthropic"
    service.answers = [make_stream(*make_events(TEXT)) if direct else make_completion()]
    model = connect(provider, name=SONNET if direct else "anthropic/claude-sonnet-4.6")
    for request in (REQUEST, ONE_CALL, *CONVERSATIONS):
        model(request)
    bodies = [recorded.body for recorded in service.requests]
    assert ["cache_control" in body for body in bodies] == [False, False, True, True]
    assert [str(body).count("cache_control") for body in bodies] == [0, 1, 2, 2]
    for body in bodies[1:]:
        if direct:
            assert_conforms(body, MessageCreateParamsStreaming)
            assert body["system"][0]["cache_control"] == {"type": "ephemeral"}
        else:
            assert ChatRequest.model_validate(body).messages[0].content[0].cache_control.type == "ephemeral"


def test_openai_models_that_charge_for_writes_follow_the_same_rule(connect, service, monkeypatch):
    monkeypatch.setattr(ModelConfig, "seller", "openai")
    model = connect(name="gpt-6.1-sol")
    for request in (ONE_CALL, *CONVERSATIONS):
        model(request)
    connect(name="gpt-5.4")(ONE_CALL)
    service.answers = [REDIRECT_ERROR, make_response(MESSAGE_ITEM)]
    model(ONE_CALL)
    chat, *unmarked, _, through_responses = (recorded.body for recorded in service.requests)
    assert "prompt_cache" not in str(unmarked)
    assert_conforms(chat, CompletionCreateParamsNonStreaming)
    assert_conforms(through_responses, ResponseCreateParamsNonStreaming)
    for body, turns in ((chat, "messages"), (through_responses, "input")):
        assert body["prompt_cache_options"] == {"mode": "explicit"}
        assert ["prompt_cache_breakpoint" in str(turn) for turn in body[turns]] == [True, False]
