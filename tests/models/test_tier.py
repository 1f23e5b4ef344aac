"""The flex tier: asked for, charged at list price, and billed as it was served."""

from datetime import UTC, datetime

import pytest
from genai_prices.data_snapshot import get_snapshot
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

from terrarium.errors import UsageError
from terrarium.models.prices import find_prices, get_listed_prices
from terrarium.models.provider import Usage
from tests.models.service import (
    USAGE,
    Answer,
    assert_conforms,
    make_chunk,
    make_completion,
    make_error,
    make_stream,
)
from tests.models.test_responses import MESSAGE_ITEM, REDIRECT_ERROR, make_response

NAME = "gpt-6.1-sol"


def make_tier_reply(api, tier):
    if api == "responses":
        return make_response(MESSAGE_ITEM, service_tier=tier)
    if api == "stream":
        return make_stream(
            make_chunk({"content": "Hi"}, "stop", service_tier=tier), make_chunk(usage=USAGE), "[DONE]"
        )
    return Answer(make_completion().body | {"service_tier": tier})


@pytest.mark.parametrize("api", ["chat", "stream", "responses"])
def test_only_the_bill_shows_which_tier_served(connect, service, preset, api):
    service.answers = [REDIRECT_ERROR] * (api == "responses") + [
        make_tier_reply(api, t) for t in ("flex", "default", None)
    ]
    model, prices = connect(name=NAME, tier="flex"), find_prices(preset("openai", name=NAME))
    flex, standard, unreported = (model(stream=api == "stream") for _ in range(3))
    assert {recorded.body["service_tier"] for recorded in service.requests} == {"flex"}
    if api != "stream":
        official = CompletionCreateParamsNonStreaming if api == "chat" else ResponseCreateParamsNonStreaming
        assert_conforms(service.requests[-1].body, official)
    listed = prices.compute_cost(standard.usage)
    assert prices.compute_cost(flex.usage) == listed > 0
    assert [prices.compute_bill(completion.usage) for completion in (flex, standard, unreported)] == [
        listed / 2,
        listed,
        listed,
    ]
    assert flex.body == standard.body
    assert "flex" not in str(model.chunks)


def test_unrequested_tier_gets_no_discount(connect, service):
    service.answers = [make_tier_reply("chat", "flex")]
    assert connect()().usage == Usage(20, 5)


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (make_error(429, "Resource Unavailable", code="resource_unavailable"), "busy"),
        (make_error(400, "Invalid service_tier argument", param="service_tier"), "fatal"),
        (make_error(400, "Flex is not available for this model."), "fatal"),
        (make_error(400, "Unsupported parameter: 'service_tier'."), "fatal"),
    ],
)
def test_tier_parameter_is_never_dropped(connect, service, answer, kind):
    service.answers = [answer]
    model = connect(tier="flex")
    assert [model.get_failure().kind, model.get_failure().kind] == [kind] * 2
    assert [recorded.body["service_tier"] for recorded in service.requests] == ["flex"] * 2


def test_a_provider_without_the_tier_is_refused_at_the_start(preset):
    for provider in ("local", "anthropic", "gemini", "cerebras", "moonshot", "openrouter", "vllm", "ollama"):
        with pytest.raises(UsageError, match=f"model.tier=flex needs OpenAI.*model={provider}"):
            preset(provider, name="135M", tier="flex")
    with pytest.raises(UsageError, match="groq"):
        preset("openai", name="m", tier="flex", base_url="https://api.groq.com/openai/v1")


@pytest.mark.parametrize("host", ["api.openai.com", "eu.api.openai.com", "mine.openai.azure.com/openai"])
def test_a_sweep_can_resume_on_another_tier(preset, host):
    standard, flex = (
        preset("openai", name=NAME, base_url=f"https://{host}/v1", tier=t) for t in ("standard", "flex")
    )
    assert (standard.get_identity(), find_prices(standard)) == (flex.get_identity(), find_prices(flex))


def test_the_discount_agrees_with_the_catalog():
    now, checked = datetime.now(UTC), 0
    for entry in get_snapshot().find_provider(None, "openai", None).models:
        if any(variant.when == {"service_tier": "flex"} for variant in entry.price_variants or ()):
            flex = entry.get_prices(now, {"service_tier": "flex"})
            rates = [getattr(rate, "base", rate) for rate in (flex.input_mtok, flex.output_mtok)]
            assert (
                get_listed_prices(entry).compute_bill(Usage(1000, 1000, flex=True)) == sum(rates) * 10**9
            ), entry.id
            checked += 1
    assert checked > 10
