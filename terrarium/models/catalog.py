"""Look a model up in the offline catalog of `genai-prices`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_SELLERS = {"gemini": "google", "moonshot": "moonshotai"}
# Only their makers sell these models, so a proxy or a cloud passes the maker's price on.
_PROPRIETARY_VENDORS = ("openai", "anthropic", "x-ai")


def find_seller(base_url: str | None) -> str | None:
    """Return the catalog's id for the host at `base_url`, if it knows that host."""
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider(None, None, base_url).id
    except LookupError:
        return None


def find_model(provider: str, name: str, base_url: str | None) -> "ModelInfo | None":
    """Return the model's entry for the host at `base_url`. An unknown host is treated as a proxy."""
    from genai_prices.data_snapshot import get_snapshot

    snapshot = get_snapshot()
    seller = snapshot.find_provider(None, _resolve_seller(provider, base_url), None)
    return seller.find_model(name.lower().removeprefix("models/"), all_providers=snapshot.providers)


def find_priced_model(provider: str, name: str, base_url: str | None) -> "ModelInfo | None":
    """Like `find_model`, but exclude other hosts' entries for open weights, whose prices differ by host."""
    from genai_prices.data_snapshot import get_snapshot

    if not (entry := find_model(provider, name, base_url)):
        return None
    owner = next(
        vendor.id for vendor in get_snapshot().providers if any(model is entry for model in vendor.models)
    )
    if owner == "openai" and entry.id.startswith("gpt-oss"):  # OpenAI does not serve these itself.
        return None
    return entry if owner in (_resolve_seller(provider, base_url), *_PROPRIETARY_VENDORS) else None


def _resolve_seller(provider: str, base_url: str | None) -> str:
    return find_seller(base_url) or _SELLERS.get(provider, provider)
