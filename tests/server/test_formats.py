"""The providers' native API formats, tested through their official SDKs."""

import anthropic
import openai
import pytest

from tests.models.service import KEY, make_stream
from tests.models.test_claude import READ, TEXT, THOUGHT, make_events
from tests.models.test_responses import CALL, MESSAGE_ITEM, make_response
from tests.support.session import open_session

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)


def test_messages_are_metered_and_preserve_thinking_order(lab, service):
    service.answers = [make_stream(*make_events(THOUGHT, TEXT, READ, stop="tool_use"))]
    with open_session(lab, "model=anthropic", f"model.base_url={service.url}") as client:
        messages = anthropic.Anthropic(base_url=client.url, api_key=client.token).messages
        ask = {"model": "dearer", "max_tokens": 9000, "messages": HELLO}
        with messages.stream(**ask) as streamed:
            blocks = [block.to_dict() for block in streamed.get_final_message().content]
        result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": READ["id"]}]}
        unstreamed = messages.create(
            **ask | {"messages": [*HELLO, {"role": "assistant", "content": blocks}, result]}
        )
        assert [block.to_dict() for block in unstreamed.content] == [THOUGHT, TEXT, READ]
        assert (unstreamed.stop_reason, unstreamed.usage.cache_read_input_tokens) == ("tool_use", 2455)
        for extra in (
            {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
            {"messages": [{"role": "user", "content": [{"type": "image", "source": {}}]}]},
            {"messages": [7]},
        ):
            with pytest.raises(anthropic.BadRequestError):
                messages.create(**ask | extra)
        assert client.send_raw("POST", "/v1/responses", {"input": "Hello"})[0] == 400
    last = service.requests[-1].body
    assert (last["model"], last["max_tokens"]) == ("claude-sonnet-4-6", 200)
    assert last["messages"][1]["content"] == [THOUGHT, TEXT, READ]
    assert (len(service.requests), lab.read_runs()["player0"]["tokens"]) == (2, 2 * 3090)


def test_responses_are_metered_and_nothing_of_unbounded_cost_passes(lab, service):
    service.answers = [make_response(MESSAGE_ITEM, CALL)]
    with open_session(lab, f"model.base_url={service.url}", "budget.tokens=7000") as client:
        responses, ask = client.openai.responses, {"model": "dearer", "input": "Hello"}
        for extra in (
            {"tools": [{"type": "web_search"}]},
            {"tools": [{"type": "namespace", "name": "n", "tools": [{"type": "code_interpreter"}]}]},
            {"previous_response_id": "resp_0"},
            {"input": [{"type": "item_reference", "id": "msg_0"}]},
        ):
            with pytest.raises(openai.BadRequestError, match="cost"):
                responses.create(**ask | extra)
        assert responses.create(**ask, service_tier="priority").output_text == "Reading."
        with responses.stream(**ask) as streamed:
            assert streamed.get_final_response().output[1].call_id == CALL["call_id"]
        with pytest.raises(openai.APIStatusError, match="402"):
            responses.create(**ask)
    first = service.requests[0].body
    assert (first["model"], first["max_output_tokens"], first["store"]) == ("scripted", 200, False)
    assert "service_tier" not in first
    assert (len(service.requests), lab.read_runs()["player0"]["tokens"]) == (2, 2 * 3090)
