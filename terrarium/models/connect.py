"""Open the provider that a configuration names. Each is imported only when used."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from importlib import import_module

from terrarium.models.config import ModelConfig, get_api_key
from terrarium.models.prices import Prices, find_prices
from terrarium.models.provider import Provider


def import_provider(config: ModelConfig) -> None:
    """Import the provider's SDK in advance, which is the slowest part of `open_provider`."""
    import_module("anthropic" if config.provider == "anthropic" else "openai")


@asynccontextmanager
async def open_provider(config: ModelConfig, prices: Prices | None = None) -> AsyncIterator[Provider]:
    """Yield the provider of a resolved `config`. `prices` are the sweep's frozen ones, if it has them."""
    if config.embedded:
        from terrarium.models.embedded.provider import open_embedded

        async with open_embedded(config) as embedded:
            yield embedded
    elif config.provider == "anthropic":
        from terrarium.models.claude.provider import ClaudeProvider

        prices = prices or find_prices(config)
        async with aclosing(ClaudeProvider(config, get_api_key(config), prices)) as claude:
            yield claude
    elif config.provider == "ollama":
        from terrarium.models.ollama import OllamaProvider

        async with aclosing(OllamaProvider(config, get_api_key(config))) as ollama:
            yield ollama
    else:
        from terrarium.models.chat import ChatProvider

        if config.seller in ("openai", "openrouter"):
            prices = prices or find_prices(config)
        async with aclosing(ChatProvider(config, get_api_key(config), prices)) as chat:
            yield chat
