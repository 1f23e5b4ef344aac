import asyncio
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
from omegaconf import OmegaConf

import terrarium
from terrarium.models.config import KEY_VARIABLES, ModelConfig, resolve_model_config
from terrarium.models.connect import open_provider
from terrarium.models.provider import ProviderError
from tests.models.service import KEY, REQUEST


class Caller:
    """A provider, for tests that are not coroutines."""

    def __init__(self, provider, run):
        self.provider, self.run, self.chunks = provider, run, []

    def __call__(self, request=REQUEST, max_tokens=100, seed=7, stream=False):
        async def record_chunk(chunk):
            self.chunks.append(chunk)

        return self.run(self.provider.complete(request, max_tokens, seed, record_chunk if stream else None))

    def get_message(self, *arguments, **options):
        return self(*arguments, **options).body["choices"][0]["message"]

    def get_failure(self, *arguments, **options):
        with pytest.raises(ProviderError) as caught:
            self(*arguments, **options)
        return caught.value


@pytest.fixture
def preset(monkeypatch):
    for variable in ("OPENAI_BASE_URL", "OPENAI_MODEL"):
        monkeypatch.delenv(variable, raising=False)
    for variable in KEY_VARIABLES:
        monkeypatch.setenv(variable, KEY)

    def load(provider, **overrides):
        file = Path(terrarium.__file__).parent / "config/presets/model" / f"{provider}.yaml"
        return resolve_model_config(
            ModelConfig(**OmegaConf.to_container(OmegaConf.load(file), resolve=True) | overrides)
        )

    return load


@pytest.fixture
def open_caller():
    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        yield lambda config: Caller(runner.run(stack.enter_async_context(open_provider(config))), runner.run)
        runner.run(stack.aclose())


@pytest.fixture
def connect(preset, service, open_caller):
    def connect(provider="openai", **overrides):
        return open_caller(preset(provider, **{"name": "m", "base_url": f"{service.url}/v1"} | overrides))

    return connect
