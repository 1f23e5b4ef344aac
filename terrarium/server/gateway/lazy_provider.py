"""A provider that is opened on its first call, so that a launch without model calls starts none."""

import asyncio
from contextlib import AsyncExitStack

from terrarium.errors import Outage, UsageError
from terrarium.models.connect import open_provider
from terrarium.models.provider import Completion, Json, OnChunk, Provider, ProviderError
from terrarium.models.roles import Model, rewrite_role_errors


class LazyProvider:
    def __init__(self, model: Model, stack: AsyncExitStack) -> None:
        self._model = model
        self._stack = AsyncExitStack()
        stack.push_async_exit(self._stack)
        self._provider: Provider | None = None
        self._open_lock = asyncio.Lock()

    async def open(self) -> Provider:
        async with self._open_lock:
            if not self._provider:
                with rewrite_role_errors(self._model.role):
                    provider_context = open_provider(self._model.config, self._model.prices)
                    self._provider = await self._stack.enter_async_context(provider_context)
            return self._provider

    async def complete(
        self, request: Json, max_tokens: int, seed: int, on_chunk: OnChunk = None
    ) -> Completion:
        try:
            provider = await self.open()
        except (UsageError, Outage) as error:
            raise ProviderError("fatal", str(error)) from None
        return await provider.complete(request, max_tokens, seed, on_chunk)

    async def count_tokens(self, request: Json) -> int | None:
        return await self._provider.count_tokens(request) if self._provider else None
