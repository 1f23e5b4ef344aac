"""Claude's Messages API, held against Anthropic's own client and types."""

import json

import anthropic
import pytest
from anthropic.types import MessageCountTokensParams, RawMessageStreamEvent
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from pydantic import TypeAdapter

from terrarium.models.prices import find_prices
from terrarium.models.provider import Usage
from tests.models.service import KEY, REQUEST, TOOLS, Answer, assert_conforms, make_error, make_stream

SONNET = "claude-sonnet-4-6"
TEXT = {"type": "text", "text": "Let me look."}
THOUGHT = {"type": "thinking", "thinking": "Which file?", "signature": "c2ln"}
SEALED = {"type": "redacted_thinking", "data": "ZGF0YQ"}
READ = {"type": "tool_use", "id": "toolu_1", "name": "read", "input": {"path": "é.py"}}
BARE = {"type": "tool_use", "id": "toolu_2", "name": "read", "input": {}}
COUNTS = {"input_tokens": 45, "cache_read_input_tokens": 2455, "cache_creation_input_tokens": 500}
EVENT = TypeAdapter(RawMessageStreamEvent)


def make_deltas(block):
    if block["type"] == "text":
        return block | {"text": ""}, [{"type": "text_delta", "text": letter} for letter in block["text"]]
    if block["type"] == "thinking":
        pieces = [{"type": f"{key}_delta", key: block[key]} for key in ("thinking", "signature")]
        return block | {"thinking": "", "signature": ""}, pieces
    if block["type"] == "tool_use":
        letters = ["", *(json.dumps(block["input"]) if block["input"] else "")]
        return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": x} for x in letters]
    return block, []


def make_events(*blocks, stop="end_turn", **usage):
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": SONNET, "content": []}
    made = [{"type": "message_start", "message": head | {"usage": COUNTS | {"output_tokens": 1} | usage}}]
    for index, block in enumerate(blocks):
        start, pieces = make_deltas(block)
        made.append({"type": "content_block_start", "index": index, "content_block": start})
        made += [{"type": "content_block_delta", "index": index, "delta": piece} for piece in pieces]
        made.append({"type": "content_block_stop", "index": index})
    final = {"output_tokens": 90, "output_tokens_details": {"thinking_tokens": 60}}
    made += [
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": final},
        {"type": "message_stop"},
    ]
    for event in made:
        EVENT.validate_python(event)
    return [made[0], {"type": "ping"}, *made[1:]]


@pytest.fixture
def claude(connect, service):
    service.answers = [make_stream(*make_events(TEXT))]
    return lambda **overrides: connect("anthropic", **{"name": SONNET} | overrides)


def test_sonnet_at_medium_effort(claude, service, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "foreign")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: foreign")
    request = {"messages": [{"role": "system", "content": "Be brief."}, *REQUEST["messages"]]}
    claude(reasoning_effort="medium")(request | {"temperature": 0.7, "stop": ["END", "\n"]}, 32_000)
    (recorded,) = service.requests
    assert_conforms(recorded.body, MessageCreateParamsStreaming)
    assert (recorded.path, KEY in str(recorded.headers)) == ("/v1/messages", True)
    assert recorded.headers["anthropic-version"]
    assert "foreign" not in str(recorded.headers)
    assert recorded.body == {
        "model": SONNET,
        "max_tokens": 32_000,
        "stream": True,
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "medium"},
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}],
        "stop_sequences": ["END"],
    }


@pytest.mark.parametrize(
    ("name", "effort", "limit", "thinking"),
    [
        (SONNET, None, 32_000, None),
        (SONNET, "none", 32_000, {"type": "disabled"}),
        ("claude-opus-5", "max", 100, {"type": "adaptive"}),
        ("claude-haiku-4-5", "medium", 32_000, {"type": "enabled", "budget_tokens": 8192}),
        ("claude-sonnet-4-20250514", "high", 4000, {"type": "enabled", "budget_tokens": 2000}),
        ("claude-sonnet-4-5-20250929", "high", 1500, {"type": "disabled"}),
    ],
)
def test_thinking_parameters_depend_on_the_model(claude, service, name, effort, limit, thinking):
    claude(name=name, reasoning_effort=effort)(max_tokens=limit)
    assert_conforms(service.requests[0].body, MessageCreateParamsStreaming)
    assert service.requests[0].body.get("thinking") == thinking


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    "blocks",
    [[THOUGHT, TEXT, READ], [SEALED, READ, BARE], [THOUGHT, TEXT, READ, THOUGHT, TEXT, BARE], [READ]],
)
def test_a_turn_goes_back_as_the_official_client_read_it(claude, service, blocks, streamed):
    model = claude(reasoning_effort="medium")
    service.answers = [make_stream(*make_events(*blocks, stop="tool_use"))]
    completion = model(REQUEST | {"tools": TOOLS}, stream=streamed)
    choice = ChatCompletion.model_validate(completion.body).choices[0]
    assert choice.finish_reason == "tool_calls"
    assert completion.usage == Usage(3000, 90, 2455, 500, 60)
    assert bool([ChatCompletionChunk.model_validate(chunk) for chunk in model.chunks]) == streamed

    results = [{"role": "tool", "tool_call_id": c.id, "content": ""} for c in choice.message.tool_calls]
    model(
        {
            "messages": [*REQUEST["messages"], completion.body["choices"][0]["message"], *results],
            "tools": TOOLS,
        }
    )
    body = service.requests[1].body
    assert_conforms(body, MessageCreateParamsStreaming)
    with (
        anthropic.Anthropic(base_url=service.url) as client,
        client.messages.stream(model="m", max_tokens=1, **REQUEST) as expected_message,
    ):
        official = [
            block.model_dump(exclude_none=True) for block in expected_message.get_final_message().content
        ]
    assert body["messages"][1]["content"] == official == blocks
    assert [block["tool_use_id"] for block in body["messages"][2]["content"]] == [
        block["id"] for block in blocks if "id" in block
    ]


@pytest.mark.parametrize(
    ("effort", "options", "choice"),
    [
        (None, {"tool_choice": "required"}, {"type": "any"}),
        ("low", {"tool_choice": "required"}, {"type": "auto"}),
        (None, {"tool_choice": {"function": {"name": "read"}}}, {"type": "tool", "name": "read"}),
        (None, {"tool_choice": "none", "parallel_tool_calls": False}, {"type": "none"}),
        (None, {"parallel_tool_calls": False}, {"type": "auto", "disable_parallel_tool_use": True}),
    ],
)
def test_tool_choice(claude, service, effort, options, choice):
    form = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"type": "object"}}}
    claude(reasoning_effort=effort)(REQUEST | {"tools": TOOLS, "response_format": form} | options)
    assert_conforms(service.requests[0].body, MessageCreateParamsStreaming)
    assert service.requests[0].body["tool_choice"] == choice


def test_a_reply_cut_off_while_thinking_is_empty_and_can_be_sent_back(claude, service):
    model = claude(reasoning_effort="high")
    service.answers = [make_stream(*make_events(THOUGHT | {"signature": ""}, stop="max_tokens"))]
    completion = model()
    choice = completion.body["choices"][0]
    assert (choice["message"]["content"], choice["finish_reason"], completion.usage.output) == (
        None,
        "length",
        90,
    )
    model({"messages": [*REQUEST["messages"], choice["message"], *REQUEST["messages"]]})
    assert service.requests[1].body["messages"][1]["content"] == [{"type": "text", "text": "(no reply)"}]


def test_thinking_that_claude_no_longer_takes_is_left_out_from_then_on(claude, service):
    model = claude(reasoning_effort="high")
    newer = THOUGHT | {"signature": "bmV3"}
    stale = make_error(400, "messages.1.content.0: Invalid `signature` in `thinking` block.")
    service.answers = [
        make_stream(*make_events(THOUGHT, TEXT)),
        make_stream(*make_events(newer, TEXT)),
        stale,
        make_stream(*make_events(TEXT)),
    ]
    (user,) = REQUEST["messages"]
    request = {"messages": [user, model.get_message(), user, model.get_message(), user]}
    model(request), model(request)
    assert [[t["content"] for t in h.body["messages"][1::2]] for h in service.requests[3:]] == [
        [[TEXT], [newer, TEXT]]
    ] * 2
    service.answers = [stale]
    assert model.get_failure(request).kind == "rejected"


@pytest.mark.parametrize("final_events", [[], [{"type": "error", "error": {"type": "overloaded_error"}}]])
def test_a_stream_that_stops_half_way_is_not_charged_its_first_count(claude, service, final_events):
    model = claude()
    service.answers = [make_stream(*make_events(TEXT)[:5], *final_events)]
    error = model.get_failure()
    assert (error.kind, error.usage) == ("dropped", None)


def test_an_overload_before_any_content_is_push_back_and_bills_the_input(claude, service):
    model, overloaded = claude(), {"type": "error", "error": {"type": "overloaded_error"}}
    service.answers = [make_stream(*make_events(THOUGHT)[:count], overloaded) for count in (2, 3)]
    error = model.get_failure(max_tokens=32_000, stream=True)
    assert (error.kind, error.usage, model.chunks) == ("busy", Usage(3000, 0, 2455, 500), [])
    thinking = model.get_failure()
    assert (thinking.kind, thinking.usage) == ("dropped", None)


def test_one_hour_cache_writes_have_a_separate_price(claude, service, preset):
    model, lifetimes = claude(), {"ephemeral_5m_input_tokens": 200, "ephemeral_1h_input_tokens": 300}
    service.answers = [make_stream(*make_events(TEXT, cache_creation=lifetimes))]
    expected = 45 * 3 + 2455 * 0.3 + 200 * 3.75 + 300 * 6 + 90 * 15
    assert find_prices(preset("anthropic")).compute_cost(model().usage) == round(expected * 10**6)


@pytest.mark.parametrize("stop", ["refusal", "schema_enforcement_failed"])
def test_a_reply_that_anthropic_says_to_discard_is_empty_and_paid(claude, service, stop):
    model = claude()
    service.answers = [make_stream(*make_events(TEXT, READ, stop=stop))]
    completion = model()
    assert completion.body["choices"] == [
        {"index": 0, "message": {"role": "assistant", "content": None}, "finish_reason": "content_filter"}
    ]
    assert completion.usage.output == 90


def test_no_effort_becomes_between_tools_where_the_model_asks_for_that(claude, service):
    model = claude(name="claude-sonnet-5-5", reasoning_effort="none")
    advice = make_error(400, 'To turn thinking off on this model, send "thinking": {"type": "between_tools"}')
    service.answers.insert(0, advice)
    model(), model(REQUEST | {"tools": TOOLS, "tool_choice": "required"})
    assert [h.body["thinking"]["type"] for h in service.requests] == ["disabled", *["between_tools"] * 2]
    assert service.requests[2].body["tool_choice"] == {"type": "auto"}
    assert_conforms(service.requests[2].body, MessageCreateParamsStreaming)


def test_no_effort_stops_the_sweep_where_the_model_always_thinks(claude, service):
    model = claude(name="claude-opus-5-5", reasoning_effort="none")
    service.answers = [make_error(400, '"thinking.type.disabled" is not supported for this model.')]
    assert (model.get_failure().kind, len(service.requests)) == ("fatal", 1)


def test_a_model_that_cannot_be_forced_to_call_a_tool_is_left_to_choose(claude, service):
    model = claude(name="claude-opus-5-5")
    service.answers.insert(
        0, make_error(400, 'tool_choice: type "tool" and "any" are not supported for this model.')
    )
    request = REQUEST | {"tools": TOOLS, "tool_choice": {"function": {"name": "read"}}}
    model(request), model(request)
    assert [h.body["tool_choice"] for h in service.requests] == [
        {"type": "tool", "name": "read"},
        *[{"type": "auto"}] * 2,
    ]


def test_a_lone_surrogate_in_a_tool_call_is_replaced_both_ways(claude, service):
    model = claude()
    service.answers = [make_stream(*make_events(READ | {"input": {"path": "a\ud83d"}}, stop="tool_use"))]
    message = model.get_message()
    function = message["tool_calls"][0]["function"]
    assert json.loads(function["arguments"]) == {"path": "a\ufffd"}
    function["arguments"] = json.dumps({"path": "b\udc00"})
    model({"messages": [*REQUEST["messages"], message]})
    assert service.requests[1].body["messages"][1]["content"][0]["input"] == {"path": "b\ufffd"}


def test_a_proxy_that_does_not_stream_gives_the_same(claude, service):
    model = claude()
    message = make_events()[0]["message"] | {"content": [THOUGHT, TEXT, READ], "stop_reason": "tool_use"}
    service.answers = [Answer(message), make_stream(*make_events(THOUGHT, TEXT, READ, stop="tool_use"))]
    assert model.get_message() == model.get_message()


def test_us_only_inference_costs_ten_percent_more(claude, service, preset):
    listed, custom_priced = claude(), claude(price={"input": 3.3, "output": 16.5})
    service.answers = [make_stream(*make_events(TEXT, inference_geo=geo)) for geo in ("global", "us")]
    prices, anywhere, us = find_prices(preset("anthropic")), listed().usage, listed().usage
    assert prices.compute_bill(anywhere) * 11 == prices.compute_bill(us) * 10
    assert prices.compute_cost(anywhere) == prices.compute_cost(us) == prices.compute_bill(anywhere)
    assert custom_priced().usage.billed == 0


def test_the_token_counter_gives_a_bound_or_nothing(claude, service):
    model = claude(reasoning_effort="medium")
    service.answers = [Answer({"input_tokens": 1000}), make_error(429, "Slow down")]
    bound, missing = (model.run(model.provider.count_tokens(REQUEST | {"tools": TOOLS})) for _ in range(2))
    assert 1000 < bound < 1100
    assert missing is None
    assert service.requests[0].path == "/v1/messages/count_tokens"
    assert_conforms(service.requests[0].body, MessageCountTokensParams)


@pytest.mark.parametrize("message", [{"role": "tool"}, {"role": "assistant", "tool_calls": [{}]}])
def test_a_malformed_request_is_refused_unsent(claude, service, message):
    assert (claude().get_failure({"messages": [message]}).kind, service.requests) == ("rejected", [])


def test_sweep_preserves_agent_thinking_and_records_the_bill(lab, service, monkeypatch):
    def generate_reply(recorded):
        turn = len(service.requests)
        if recorded.body.get("tools") and len(recorded.body["messages"]) % 4 == 1:
            return make_stream(*make_events(THOUGHT, READ | {"id": f"toolu_{turn}"}, stop="tool_use"))
        return make_stream(*make_events(THOUGHT, {"type": "text", "text": f"```\n{turn}\n```"}))

    service.answers = [generate_reply]
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    lab.write_task()
    model = ["model=anthropic", f"model.base_url={service.url}", "model.reasoning_effort=medium"]
    limits = ["budget.usd=50", "budget.evals=3", "report=none", f"out={lab.out}"]
    done = lab.run("sweep", "tasks=[number]", "optimizers=[autoresearch,meta_harness,gepa]", *model, *limits)
    assert done.status == 0, done.err
    assert all(run["status"] == "done" for run in lab.read_runs().values())
    for recorded in service.requests:
        assert_conforms(recorded.body, MessageCreateParamsStreaming)
    turns = [turn["content"] for recorded in service.requests for turn in recorded.body["messages"][1::2]]
    assert any(turn[-1]["type"] == "tool_use" for turn in turns)
    assert all(turn[0] == THOUGHT for turn in turns)
    call_cost = (45 * 3 + 2455 * 0.3 + 500 * 3.75 + 90 * 15) / 1e6
    assert lab.billed == pytest.approx(call_cost * len(service.requests))
    assert not any(KEY.encode() in file.read_bytes() for file in lab.out.rglob("*") if file.is_file())
