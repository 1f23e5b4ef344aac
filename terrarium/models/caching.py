"""Which part of a prompt to cache, for models that charge extra for writing to their cache.

A conversation is cached to its end, since the next call sends it again. Any other request is cached only to
the end of its system prompt, since what follows usually changes from call to call. The rule depends only on
the request, so neither the order of runs nor resuming changes what is asked for.
"""

import re
from typing import NamedTuple

from terrarium.models import catalog
from terrarium.models.config import ModelConfig
from terrarium.models.parts import extract_text
from terrarium.models.prices import Prices
from terrarium.models.provider import Json

CLAUDE_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}
OPENAI_BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
_GPT_5_6_OR_LATER = re.compile(r"\bgpt-(5\.([6-9]|\d\d)|[6-9])", re.IGNORECASE)


class CacheLifetime(NamedTuple):
    """How long a provider keeps a cache entry after the call that wrote or read it."""

    seconds: float = 300
    includes_reply: bool = False
    """Whether the time counts from the start of the request, instead of from the end of the reply."""


def get_cache_lifetime(config: ModelConfig, prices: Prices) -> CacheLifetime:
    if config.provider == "anthropic" or "claude" in config.label.lower():
        return CacheLifetime(300, includes_reply=True)
    # An Azure deployment may have any name, but only the models from GPT-5.6 on charge for cache writes.
    has_write_surcharge = prices.tiers[0].cache_write > prices.tiers[0].input
    is_recent_openai_model = _GPT_5_6_OR_LATER.search(config.label) or (
        has_write_surcharge and catalog.find_seller(config.base_url) in ("openai", "azure")
    )
    return CacheLifetime(1800, includes_reply=True) if is_recent_openai_model else CacheLifetime()


def is_conversation(request: Json) -> bool:
    return bool(request.get("tools")) or any(
        message["role"] == "assistant" for message in request["messages"]
    )


def count_system_messages(messages: list[Json]) -> int:
    """Return the number of system messages before the first other message, or 0 if there is no other."""
    return next(
        (index for index, message in enumerate(messages) if message["role"] not in ("system", "developer")), 0
    )


def mark_system(messages: list[Json], marker: Json) -> list[Json]:
    """Return chat messages with a cache breakpoint at the end of the system prompt, if there is one."""
    last = count_system_messages(messages) - 1
    text = extract_text(messages[last].get("content")) if last >= 0 else ""
    if not text.strip():
        return messages
    marked = messages[last] | {"content": [{"type": "text", "text": text, **marker}]}
    return [*messages[:last], marked, *messages[last + 1 :]]
