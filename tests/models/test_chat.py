"""What each Chat Completions preset sends, held against its provider's own types."""

import asyncio
import threading

import openai
import pytest
from cerebras.cloud.sdk import Cerebras
from cerebras.cloud.sdk.types.chat import CompletionCreateParams as CerebrasRequest
from openai.types.chat.completion_create_params import (
    CompletionCreateParamsNonStreaming,
    CompletionCreateParamsStreaming,
)
from openrouter.components import ChatRequest, ChatResult

from terrarium.models.config import ModelConfig
from terrarium.models.prices import find_prices
from terrarium.models.provider import Usage
from tests.models.service import (
    KEY,
    REQUEST,
    TOOLS,
    USAGE,
    Answer,
    assert_conforms,
    make_completion,
    make_error,
    make_streamed_completion,
)

CALL = {"id": "a", "type": "function", "function": {"name": "read", "arguments": "{}"}}
CONVERSATION = {
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Read it."},
        {"role": "assistant", "content": None, "refusal": None, "annotations": [], "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "a", "content": "text"},
        {"role": "assistant", "content": None},
        {"role": "user", "content": "Go on."},
    ],
    "tools": TOOLS,
    "temperature": 0.5,
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("provider", "limit"),
    [
        ("openai", "max_tokens"),
        ("gemini", "max_tokens"),
        ("cerebras", "max_completion_tokens"),
        ("moonshot", "max_completion_tokens"),
        ("vllm", "max_tokens"),
    ],
)
def test_a_request_has_our_model_effort_and_limit(connect, service, provider, limit, stream):
    service.answers = [make_streamed_completion() if stream else make_completion()]
    completion = connect(provider, reasoning_effort="low")(CONVERSATION, 123, 2**40 + 9, stream)
    (recorded,) = service.requests
    assert_conforms(
        recorded.body, CompletionCreateParamsStreaming if stream else CompletionCreateParamsNonStreaming
    )
    assert recorded.path == "/v1/chat/completions"
    assert recorded.headers["Authorization"] == f"Bearer {KEY}"
    assert (recorded.body["model"], recorded.body["reasoning_effort"], recorded.body[limit]) == (
        "m",
        "low",
        123,
    )
    assert recorded.body.get("seed") == (None if provider == "gemini" else 9)
    assert recorded.body.get("stream_options") == ({"include_usage": True} if stream else None)
    assert recorded.body["messages"][4]["content"]
    assert completion.usage == Usage(20, 5)


def test_the_check_of_types_reaches_into_messages():
    with pytest.raises(ValueError, match="colour"):
        assert_conforms(
            {"model": "m", "messages": [{**REQUEST["messages"][0], "colour": 1}]}, CerebrasRequest
        )


def test_openai_itself_is_held_to_the_standard_tier(connect, service, monkeypatch):
    monkeypatch.setattr(ModelConfig, "seller", "openai")
    connect()()
    body = service.requests[0].body
    assert_conforms(body, CompletionCreateParamsNonStreaming)
    assert (body["service_tier"], body["max_completion_tokens"]) == ("default", 100)


def test_cerebras_sdk_reads_the_same_usage(connect, service):
    usage = USAGE | {"prompt_tokens_details": {"cached_tokens": 8}}
    service.answers = [make_completion({"reasoning": "Hm."}, usage)]
    service.answers[0].body["time_info"] = {"total_time": 0.1}
    model = connect("cerebras", reasoning_effort="high")
    actual = model(CONVERSATION)
    model({"messages": [*REQUEST["messages"], actual.body["choices"][0]["message"], *REQUEST["messages"]]})
    for recorded in service.requests:
        assert_conforms(recorded.body, CerebrasRequest)
    assert service.requests[1].body["messages"][1]["reasoning"] == "Hm."
    with Cerebras(
        api_key=KEY, base_url=service.url, warm_tcp_connection=False, _strict_response_validation=True
    ) as client:
        expected = client.chat.completions.create(model="m", **REQUEST).usage
    assert service.requests[-1].path == service.requests[0].path
    cached = expected.prompt_tokens_details.cached_tokens
    assert actual.usage == Usage(expected.prompt_tokens, expected.completion_tokens, cached)


def test_openrouter_gets_a_max_price_and_its_reported_bill_counts(connect, service, preset):
    options = {"name": "anthropic/claude-sonnet-4.6", "price": {"input": 3, "output": 15, "cache_read": 0.3}}
    service.answers = [
        make_completion(usage=USAGE | {"cost": cost, "is_byok": False}) for cost in (0.000135, 0.0002)
    ]
    ChatResult.model_validate(service.answers[0].body)
    model = connect("openrouter", reasoning_effort="medium", **options)
    prices = find_prices(preset("openrouter", **options))
    service.answers += [
        make_completion(usage=USAGE | {"cost": 0.0001, "is_byok": False}),
        make_completion(usage=USAGE | {"cost": 0.00001, "is_byok": True}),
        make_completion(
            usage=USAGE
            | {"cost": 0.00001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.0002}}
        ),
    ]
    usages = [model(CONVERSATION).usage for _ in range(5)]
    assert [prices.compute_bill(usage) / 10**6 for usage in usages] == [135, 200, 100, 135, 210]
    assert {prices.compute_cost(usage) for usage in usages} == {135 * 10**6}
    body = service.requests[0].body
    request = ChatRequest.model_validate(body)
    assert body.keys() <= request.model_dump().keys()
    assert (request.provider.max_price.prompt, request.provider.max_price.completion) == (
        "3.000001",
        "15.000001",
    )
    assert (request.reasoning_effort, request.cache_control.type) == ("medium", "ephemeral")


def test_ollama_behind_another_preset_is_refused(connect, service):
    service.answers[0].body["system_fingerprint"] = "fp_ollama"
    error = connect("vllm").get_failure()
    assert (error.kind, "use model=ollama" in str(error)) == ("fatal", True)


def test_kimi_k2_has_its_thinking_switched_off(connect, service):
    connect("moonshot", name="kimi-k2.5", reasoning_effort="none")()
    assert service.requests[0].body["thinking"] == {"type": "disabled"}
    assert "reasoning_effort" not in service.requests[0].body


@pytest.mark.parametrize(
    ("parameter", "answer"),
    [
        (
            "temperature",
            make_error(400, "Unsupported value: 'temperature' does not support 0.5 with this model."),
        ),
        ("temperature", make_error(400, "invalid temperature: only 1 is allowed for this model")),
        ("seed", Answer([{"error": {"message": 'Unknown name "seed": Cannot find field.'}}], 400)),
        ("max_tokens", make_error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")),
    ],
)
def test_unsupported_parameter_is_detected_once(connect, service, parameter, answer):
    service.answers = [lambda recorded: answer if parameter in recorded.body else make_completion()]
    model = connect()
    model(CONVERSATION), model(CONVERSATION)
    assert [parameter in recorded.body for recorded in service.requests] == [True, False, False]
    assert all(
        100 in (h.body.get("max_tokens"), h.body.get("max_completion_tokens")) for h in service.requests
    )


@pytest.mark.parametrize("parameter", ["reasoning_effort", "max_tokens"])
def test_the_effort_and_the_limit_are_never_left_out(connect, service, parameter):
    service.answers = [make_error(400, f"Unsupported parameter: '{parameter}'.")]
    assert connect(reasoning_effort="high").get_failure(max_tokens=4000).kind == "fatal"
    assert len(service.requests) == 1


def test_reasoning_that_uses_up_the_limit_is_a_paid_empty_reply(connect, service):
    service.answers = [make_error(400, "Could not finish the message because max_tokens was reached.")]
    completion = connect()()
    assert (completion.body["choices"][0]["finish_reason"], completion.usage) == ("length", None)


def test_no_other_setting_in_the_environment_reaches_a_provider(connect, service, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, "foreign")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: foreign\nauthorization: Bearer foreign")
    connect("gemini")(), connect("vllm", key_variable=None)()
    assert not any("foreign" in str(recorded.headers) for recorded in service.requests)
    with openai.OpenAI(base_url=service.url) as client:
        client.chat.completions.create(model="m", **REQUEST)
    assert "foreign" in str(service.requests[-1].headers)


def test_the_connection_pool_is_no_limit_on_calls_at_once(connect, service):
    barrier = threading.Barrier(150, timeout=120)
    service.answers = [lambda _: (barrier.wait(), make_completion())[1]]
    model = connect()

    async def send_concurrently():
        return await asyncio.gather(*(model.provider.complete(REQUEST, 10, n) for n in range(150)))

    assert len(model.run(send_concurrently())) == 150
