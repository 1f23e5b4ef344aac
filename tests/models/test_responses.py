"""The move to the Responses API for models that demand it."""

import pytest
from openai.types.chat import ChatCompletion
from openai.types.responses import Response
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

from terrarium.models.provider import Usage
from tests.models.service import REQUEST, TOOLS, Answer, assert_conforms, make_error

REDIRECT_ERROR = make_error(
    400, "Function tools with reasoning_effort are not supported. Use /v1/responses instead."
)
REASONING_ITEM = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
CALL = {"type": "function_call", "call_id": "call_1", "name": "read", "arguments": "{}"}
MESSAGE_ITEM = {
    "type": "message",
    "id": "msg_1",
    "role": "assistant",
    "status": "completed",
    "phase": "commentary",
    "content": [{"type": "output_text", "text": "Reading.", "annotations": []}],
}


def make_response(*output, **fields):
    body = {
        "id": "resp_1",
        "object": "response",
        "created_at": 1.0,
        "model": "m",
        "error": None,
        "output": list(output),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": 3000,
            "input_tokens_details": {"cached_tokens": 2455, "cache_write_tokens": 100},
            "output_tokens": 90,
            "output_tokens_details": {"reasoning_tokens": 64},
            "total_tokens": 3090,
        },
        **fields,
    }
    Response.model_validate(body)
    return Answer(body)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "move", [REDIRECT_ERROR, make_error(404, "This model is only supported in v1/responses")]
)
def test_reasoning_survives_a_tool_call(connect, service, move, stream):
    service.answers = [move, make_response(REASONING_ITEM, MESSAGE_ITEM, CALL | {"id": "fc_1"})]
    model = connect(reasoning_effort="medium")
    completion = model(REQUEST | {"tools": TOOLS}, stream=stream)
    choice = ChatCompletion.model_validate(completion.body).choices[0]
    assert (choice.message.content, choice.finish_reason) == ("Reading.", "tool_calls")
    assert completion.usage == Usage(3000, 90, 2455, 100, 64)
    assert bool(model.chunks) == stream

    result = {"role": "tool", "tool_call_id": "call_1", "content": "text"}
    messages = [*REQUEST["messages"], completion.body["choices"][0]["message"], result]
    form = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"type": "object"}}}
    forced = {"type": "function", "function": {"name": "read"}}
    model({"messages": messages, "tools": TOOLS, "tool_choice": forced, "response_format": form, "stop": "x"})
    assert [recorded.path for recorded in service.requests] == [
        "/v1/chat/completions",
        *["/v1/responses"] * 2,
    ]
    body = service.requests[2].body
    assert_conforms(body, ResponseCreateParamsNonStreaming)
    assert (body["reasoning"], body["max_output_tokens"], body["store"]) == ({"effort": "medium"}, 100, False)
    assert body["input"][1:] == [
        REASONING_ITEM,
        {"role": "assistant", "content": "Reading.", "phase": "commentary"},
        CALL,
        {"type": "function_call_output", "call_id": "call_1", "output": "text"},
    ]


def test_a_resumed_conversation_shows_chat_completions_nothing_foreign(connect, service):
    service.answers = [
        REDIRECT_ERROR,
        make_response(REASONING_ITEM, MESSAGE_ITEM),
        REDIRECT_ERROR,
        make_response(MESSAGE_ITEM),
    ]
    message = connect().get_message()
    connect()({"messages": [*REQUEST["messages"], message, *REQUEST["messages"]]})
    assert service.requests[2].body["messages"][1] == {"role": "assistant", "content": "Reading."}
    assert REASONING_ITEM in service.requests[3].body["input"]


def test_a_reply_cut_off_in_its_reasoning_is_empty_and_paid(connect, service):
    service.answers = [
        REDIRECT_ERROR,
        make_response(REASONING_ITEM, incomplete_details={"reason": "max_output_tokens"}),
    ]
    completion = connect()()
    assert completion.body["choices"] == [
        {"index": 0, "message": {"role": "assistant", "content": None}, "finish_reason": "length"}
    ]
    assert completion.usage.output == 90


def test_the_highest_effort_goes_where_it_is_taken(connect, service):
    only_there = make_error(
        400, "Unsupported value: 'reasoning_effort' does not support 'max' with this model."
    )
    service.answers = [only_there, make_response(MESSAGE_ITEM)]
    assert connect(reasoning_effort="max").get_message()["content"] == "Reading."
    assert_conforms(service.requests[1].body, ResponseCreateParamsNonStreaming)
    assert service.requests[1].body["reasoning"] == {"effort": "max"}


def test_switch_to_responses_happens_once(connect, service):
    service.answers = [REDIRECT_ERROR]
    assert (connect().get_failure().kind, len(service.requests)) == ("fatal", 2)


def test_a_failed_response_may_have_been_billed(connect, service):
    service.answers = [REDIRECT_ERROR, make_response(error={"code": "server_error", "message": "Oops"})]
    assert connect().get_failure().kind == "dropped"
