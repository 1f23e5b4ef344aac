"""The cost of calls, in integer picodollars (1e-12 USD), so that sums are exact."""

import math
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict

from terrarium.errors import UsageError
from terrarium.models import catalog
from terrarium.models.config import ModelConfig
from terrarium.models.provider import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

# OpenAI's regional endpoints cost a tenth more, except for models released before March 2026.
_BEFORE_REGIONAL_SURCHARGE = re.compile(r"(ft:)?(chatgpt-4|gpt-[34]|gpt-5(\.[1-3])?(-|$)|o\d)")


class Tier(BaseModel):
    """Picodollars per token, for every token of a call whose prompt exceeds `above` tokens."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    above: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0
    call: int = 0
    """A flat fee for each call."""
    cache_write_1h: int | None = None
    """The price of a one-hour cache write. None means `cache_write`."""


class Prices(BaseModel):
    """A model's prices. They are stored in the ledger when a sweep starts, and do not change afterwards."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    tiers: tuple[Tier, ...] = (Tier(),)
    """In rising order of `above`. The first one also covers an empty prompt."""

    @property
    def free(self) -> bool:
        return all(tier == Tier(above=tier.above) for tier in self.tiers)

    def compute_cost(self, usage: Usage) -> int:
        """Return a call's list price, which is what its run is charged."""
        tier = self._get_applicable_tiers(usage.input)[-1]
        return (
            tier.call
            + tier.input * (usage.input - usage.cache_read - usage.cache_write)
            + tier.cache_read * usage.cache_read
            + tier.cache_write * (usage.cache_write - usage.cache_write_1h)
            + (tier.cache_write_1h or tier.cache_write) * usage.cache_write_1h
            + tier.output * (usage.output - usage.reasoning)
            + tier.reasoning * usage.reasoning
        )

    def compute_bill(self, usage: Usage) -> int:
        """Return the amount that the provider will invoice for a call."""
        listed = self.compute_cost(usage)
        return usage.billed or (-(-listed // 2) if usage.flex else listed)

    def estimate_max_cost(self, prompt_tokens: int, output_tokens: int) -> int:
        """Return the maximum cost of a call within these bounds. One-hour caching is never requested."""
        return max(
            tier.call
            + prompt_tokens * max(tier.input, tier.cache_read, tier.cache_write)
            + output_tokens * max(tier.output, tier.reasoning)
            for tier in self._get_applicable_tiers(prompt_tokens)
        )

    def _get_applicable_tiers(self, prompt_tokens: int) -> list[Tier]:
        return [self.tiers[0], *(tier for tier in self.tiers[1:] if prompt_tokens > tier.above)]


def find_prices(config: ModelConfig) -> Prices | None:
    """Return the prices of a resolved model, or None if unknown. `config.price` overrides the catalog."""
    overrides = {
        key: _to_picousd_per_token(Decimal(str(usd))) for key, usd in config.price if usd is not None
    }
    if config.self_hosted and not overrides:
        return Prices()
    entry = None
    if not config.self_hosted:
        entry = catalog.find_priced_model(config.provider, config.name or "", config.base_url)
    listed = get_listed_prices(entry) if entry else None
    if entry and listed and _is_regional(config) and not _BEFORE_REGIONAL_SURCHARGE.match(entry.id):
        listed = Prices(tiers=tuple(map(_add_regional_surcharge, listed.tiers)))
    if not overrides:
        return listed
    missing = [f"model.price.{key}" for key in ("input", "output") if key not in overrides]
    if missing and not listed:
        raise UsageError(f"{config.label} has no known price to complete yours: set {' and '.join(missing)}")
    if missing and listed:
        return Prices(tiers=tuple(_apply_overrides(tier, overrides) for tier in listed.tiers))
    # Assume the standard cache-write surcharges for an unlisted Claude model.
    unlisted = Tier(input=4, cache_write=5, cache_write_1h=8) if config.provider == "anthropic" else Tier()
    return Prices(tiers=(_apply_overrides(listed.tiers[0] if listed else unlisted, overrides),))


def _is_regional(config: ModelConfig) -> bool:
    return (urlsplit(config.base_url or "").hostname or "").endswith(".api.openai.com")


def _add_regional_surcharge(tier: Tier) -> Tier:
    return tier.model_copy(update={key: -(-rate * 11 // 10) for key, rate in tier if rate and key != "above"})


def _apply_overrides(tier: Tier, overrides: dict[str, int]) -> Tier:
    """Apply the user's prices. Cache reads get no discount unless given; writes keep their surcharge."""
    implied = {}
    if "input" in overrides:
        surcharge = max(tier.cache_write, tier.input) / Decimal(tier.input) if tier.input else 1
        implied = {"cache_read": overrides["input"], "cache_write": math.ceil(overrides["input"] * surcharge)}
        if tier.cache_write_1h and tier.input:
            implied["cache_write_1h"] = -(-overrides["input"] * tier.cache_write_1h // tier.input)
    if "output" in overrides:
        implied["reasoning"] = overrides["output"]
    return tier.model_copy(update=implied | overrides)


def get_listed_prices(entry: "ModelInfo") -> Prices | None:
    """Return today's prices. A price that depends on the time of day is taken at its maximum."""
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    sample_times = (midnight + timedelta(minutes=minute) for minute in range(0, 24 * 60, 15))
    price_lists = list({id(prices): prices for prices in map(entry.get_prices, sample_times)}.values())
    if any(prices.input_mtok is None or prices.output_mtok is None for prices in price_lists):
        # An entry without token prices may be billed in another unit. Only OpenRouter's suffix means free.
        return Prices() if entry.id.endswith(":free") else None
    steps = {
        step.start for p in price_lists for rate in vars(p).values() for step in getattr(rate, "tiers", ())
    }
    tiers = []
    for above in sorted({0, *steps}):
        rates = [_get_rates(prices, above) for prices in price_lists]
        tiers.append(
            Tier(above=above, **{key: max(rate.get(key, 0) for rate in rates) for key in set().union(*rates)})
        )
    return Prices(tiers=tuple(tiers))


def _get_rates(prices: "ModelPrice", above: int) -> dict[str, int]:
    from genai_prices.types import calc_unit_price

    def get_rate(*keys: str) -> int:
        listed = next((price for key in keys if (price := getattr(prices, key)) is not None), None)
        return _to_picousd_per_token(calc_unit_price(listed, 1, above + 1, 1))

    one_hour = get_rate("cache_write_1h_mtok")
    return ({"cache_write_1h": one_hour} if one_hour else {}) | {
        "input": get_rate("input_mtok"),
        "output": get_rate("output_mtok"),
        "cache_read": get_rate("cache_read_mtok", "input_mtok"),
        "cache_write": get_rate("cache_write_mtok", "input_mtok"),
        "reasoning": get_rate("output_reasoning_mtok", "output_mtok"),
        "call": get_rate("requests_kcount") * 1000,
    }


def _to_picousd_per_token(usd_per_million: Decimal) -> int:
    return math.ceil(usd_per_million * 10**6)
