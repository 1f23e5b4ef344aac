import random
from datetime import UTC, datetime
from decimal import Decimal

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelPrice

from terrarium.errors import UsageError
from terrarium.models.prices import Prices, Tier, find_prices, get_listed_prices
from terrarium.models.provider import Usage

MILLIONTH = 10**6


def sample_usage(rng, prompt, output):
    read = rng.choice([0, prompt, rng.randint(0, prompt)])
    written = rng.choice([0, prompt - read, rng.randint(0, prompt - read)])
    return Usage(prompt, output, read, written, rng.choice([0, output, rng.randint(0, output)]))


def test_costs_agree_with_the_catalog():
    rng, now, checked = random.Random(3), datetime.now(UTC), 0
    for seller in ("openai", "anthropic", "google", "cerebras", "moonshotai", "openrouter"):
        provider = get_snapshot().find_provider(None, seller, None)
        for entry in provider.models:
            if not (prices := get_listed_prices(entry)) or prices.free:
                continue
            edges = [tier.above + step for tier in prices.tiers[1:] for step in (0, 1)]
            for prompt in (rng.randint(1, 400_000), *edges):
                usage = sample_usage(rng, prompt, rng.randint(1, 30_000))
                catalog_usage = genai_prices.Usage(
                    input_tokens=usage.input,
                    output_tokens=usage.output,
                    cache_read_tokens=usage.cache_read,
                    cache_write_tokens=usage.cache_write,
                    output_reasoning_tokens=usage.reasoning,
                )
                bill = entry.calc_price(catalog_usage, provider, genai_request_timestamp=now).total_price
                excess = prices.compute_cost(usage) - bill * 10**12
                assert excess > -1, entry.id
                # A rate is rounded up to a picodollar, and one that changes with the hour is at its highest.
                if isinstance(entry.prices, ModelPrice):
                    assert excess <= usage.input + usage.output, entry.id
                checked += 1
    assert checked > 500


def test_max_cost_is_an_upper_bound_that_grows_with_the_limits():
    rng = random.Random(4)
    for _ in range(3000):
        starts = [0, *sorted(rng.sample(range(1, 100), rng.randint(0, 3)))]
        rates = ("input", "output", "cache_read", "cache_write", "reasoning", "call")
        prices = Prices(tiers=[Tier(above=n, **{rate: rng.randint(0, 50) for rate in rates}) for n in starts])
        prompt, output = rng.randint(0, 120), rng.randint(0, 50)
        usage = sample_usage(rng, *(rng.choice([limit, rng.randint(0, limit)]) for limit in (prompt, output)))
        assert (
            prices.compute_cost(usage)
            <= prices.estimate_max_cost(usage.input, usage.output)
            <= prices.estimate_max_cost(prompt, output)
        )


def test_sonnet_with_a_cache(preset):
    prices = find_prices(preset("anthropic"))
    expected = 45 * 3 + 2455 * Decimal("0.3") + 500 * Decimal("3.75") + 90 * 15
    assert prices.compute_cost(Usage(3000, 90, 2455, 500, 60)) == expected * MILLIONTH
    assert Prices.model_validate_json(prices.model_dump_json()) == prices


@pytest.mark.parametrize(
    ("provider", "name"),
    [
        ("openai", "gpt-5"),
        ("gemini", "models/gemini-2.5-flash"),
        ("cerebras", "gpt-oss-120b"),
        ("moonshot", "kimi-k2.5"),
        ("openrouter", "anthropic/claude-sonnet-4.6"),
    ],
)
def test_hosted_presets_have_prices(preset, provider, name):
    config = preset(provider, name=name)
    assert not find_prices(config).free
    assert find_prices(preset("openai", name=name, base_url=config.base_url)) == find_prices(config)


@pytest.mark.parametrize(("provider", "name"), [("openai", "mystery"), ("openrouter", "openrouter/auto")])
def test_an_unknown_price_is_never_zero(preset, provider, name):
    assert find_prices(preset(provider, name=name)) is None
    with pytest.raises(UsageError, match=r"set model\.price\.output"):
        find_prices(preset(provider, name=name, price={"input": 1}))


PROXY, AZURE = "http://127.0.0.1:9/v1", "https://mine.openai.azure.com/openai/v1"


@pytest.mark.parametrize(
    ("provider", "name", "url", "known"),
    [
        ("openai", "gpt-oss-120b", PROXY, False),
        ("openai", "gpt-oss-20b", "https://llm.example.org/v1", False),
        ("openai", "gpt-oss-120b", AZURE, False),
        ("openai", "openai/gpt-oss-120b", "https://api.groq.com/openai/v1", True),
        ("cerebras", "gpt-oss-120b", PROXY, True),
        ("openai", "gpt-4o-mini", PROXY, True),
        ("openai", "gpt-5.4", AZURE, True),
        ("anthropic", "claude-sonnet-4-6", PROXY, True),
    ],
)
def test_open_weights_are_priced_only_by_the_configured_host(preset, provider, name, url, known):
    assert (find_prices(preset(provider, name=name, base_url=url)) is not None) == known


@pytest.mark.parametrize(
    ("name", "user_prices", "tenths"),
    [
        ("gpt-5.4", {}, 11),
        ("gpt-6.1-sol", {}, 11),
        ("gpt-5.2", {}, 10),
        ("gpt-5-mini", {}, 10),
        ("gpt-4o-mini", {}, 10),
        ("gpt-6.1-sol", {"input": 2, "output": 8}, 10),
    ],
)
def test_a_regional_endpoint_costs_a_tenth_more_for_newer_models(preset, name, user_prices, tenths):
    anywhere, eu = (
        find_prices(preset("openai", name=name, price=user_prices, base_url=f"https://{host}/v1"))
        for host in ("api.openai.com", "eu.api.openai.com")
    )
    for usage in (Usage(3000, 90, 2455, 500, 60), Usage(280_000, 90)):
        assert eu.compute_bill(usage) * 10 == anywhere.compute_bill(usage) * tenths
        assert eu.compute_bill(usage) <= eu.estimate_max_cost(usage.input, usage.output)


def test_prices_frozen_without_a_one_hour_rate_cost_what_they_did():
    tier = {
        "above": 0,
        "input": 30,
        "output": 150,
        "cache_read": 3,
        "cache_write": 37,
        "reasoning": 150,
        "call": 0,
    }
    usage = Usage(100, 10, 20, 50, cache_write_1h=40)
    assert (
        Prices.model_validate({"tiers": [tier]}).compute_cost(usage) == 30 * 30 + 20 * 3 + 50 * 37 + 10 * 150
    )


def test_self_hosted_servers_are_free_unless_priced(preset):
    assert find_prices(preset("local")).free
    assert find_prices(preset("vllm", name="gpt-5")).free
    assert (
        find_prices(preset("ollama", name="m", price={"input": 1, "output": 2})).compute_cost(Usage(1, 1))
        == 3 * 10**6
    )


@pytest.mark.parametrize(
    ("name", "user_prices", "rates"),
    [
        ("claude-sonnet-4-6", {"input": 4, "output": 8}, (4, 8, 4, 5, 8)),
        ("claude-sonnet-4-6", {"output": 8}, (3, 8, 0.3, 3.75, 8)),
        ("claude-sonnet-4-6", {"input": 0, "output": 0}, (0, 0, 0, 0, 0)),
        ("unlisted", {"input": 4, "output": 8}, (4, 8, 4, 5, 8)),
        ("unlisted", {"input": 4, "output": 8, "cache_read": 1, "cache_write": 2}, (4, 8, 1, 2, 8)),
    ],
)
def test_user_prices_override_the_catalog(preset, name, user_prices, rates):
    (tier,) = find_prices(preset("anthropic", name=name, price=user_prices)).tiers
    actual = tier.input, tier.output, tier.cache_read, tier.cache_write, tier.reasoning
    assert actual == tuple(round(rate * MILLIONTH) for rate in rates)
