"""The `anthropic` provider."""

import re
from dataclasses import replace
from functools import partial

import anthropic

from terrarium.models.claude.events import EventReader
from terrarium.models.claude.requests import THINKING_TYPES, get_stop_sequences, translate_request
from terrarium.models.config import ModelConfig, Price
from terrarium.models.endpoint import Endpoint
from terrarium.models.failures import classify_output_limit_error
from terrarium.models.parts import reject_malformed_request
from terrarium.models.prices import Prices
from terrarium.models.provider import Completion, Json, OnChunk, ProviderError, Usage
from terrarium.models.replies import receive_completion

_STALE_THINKING = re.compile(r"messages\.(\d+)\.content\.\d+: Invalid `?(signature|data)`? in")
_NO_FORCED_TOOLS = re.compile(r"tool_choice.{0,80}not (supported|compatible)")


class ClaudeProvider:
    """Calls Anthropic's Messages API, translating from and to Chat Completions."""

    def __init__(self, config: ModelConfig, key: str | None, prices: Prices | None) -> None:
        self._config = config
        self._listed_prices = prices if config.price == Price() else None
        self._stale_hashes: set[int] = set()
        """Hashes of thinking blocks that Claude refused because the history before them had changed."""
        self._thinking_off = "disabled"
        """The thinking type for reasoning_effort=none. Some newer models require `between_tools`."""
        self._can_force_tools = True
        self._endpoint = Endpoint(
            anthropic, partial(anthropic.AsyncAnthropic, open_telemetry=False), config.strip_v1_suffix(), key
        )

    async def aclose(self) -> None:
        await self._endpoint.aclose()

    async def complete(
        self, request: Json, max_tokens: int, seed: int, on_chunk: OnChunk = None
    ) -> Completion:
        with reject_malformed_request():
            # Always stream: intermediaries close a connection that is idle for several minutes.
            body = translate_request(request, self._config, max_tokens)
            body.update(max_tokens=max_tokens, stream=True)
            if stops := get_stop_sequences(request):
                body["stop_sequences"] = stops
        while True:
            payload = self._adapt_request(body)
            try:
                return await self._call(payload, on_chunk)
            except ProviderError as error:
                if error.kind not in ("rejected", "fatal"):
                    raise
                if self._record_unsupported(payload, str(error)):
                    continue
                if error.kind == "rejected":
                    raise classify_output_limit_error(error, max_tokens) from None
                raise

    async def count_tokens(self, request: Json) -> int | None:
        try:
            with reject_malformed_request():
                body = translate_request(request, self._config, self._config.max_output_tokens or 0)
            response = await self._endpoint.fetch_json("/v1/messages/count_tokens", self._adapt_request(body))
        except ProviderError:
            return None
        count = response.get("input_tokens")
        # The count is documented as an estimate, so add a margin.
        return count + count // 50 + 32 if isinstance(count, int) and count > 0 else None

    async def _call(self, body: Json, on_chunk: OnChunk) -> Completion:
        reply = EventReader()

        def estimate_max_usage() -> Usage:
            return replace(reply.input_usage or Usage(), output=body["max_tokens"])

        try:
            completion = await receive_completion(
                reply.iter_chunks(self._endpoint.send("/v1/messages", body)), on_chunk, estimate_max_usage
            )
        except ProviderError as error:
            if error.kind != "dropped":  # Refused before any output, perhaps after the prompt was read.
                error.usage = self._with_surcharge(error.usage or reply.input_usage, reply)
            raise
        return replace(completion, usage=self._with_surcharge(completion.usage, reply))

    def _with_surcharge(self, usage: Usage | None, reply: EventReader) -> Usage | None:
        """Add the 10% surcharge that applies to an organization with US-only inference."""
        if not (usage and reply.us_only and self._listed_prices):
            return usage
        return replace(usage, billed=-(-self._listed_prices.compute_cost(usage) * 11 // 10))

    def _record_unsupported(self, payload: Json, error_message: str) -> bool:
        """Record the feature that `error_message` reports as unsupported. Return whether to retry."""
        if "between_tools" in error_message and payload.get("thinking") == {"type": "disabled"}:
            self._thinking_off, self._can_force_tools = "between_tools", False
            return True
        if _NO_FORCED_TOOLS.search(error_message) and _is_tool_forced(payload):
            self._can_force_tools = False
            return True
        stale = _STALE_THINKING.search(error_message)
        return bool(stale and self._mark_thinking_stale(payload["messages"][: int(stale[1]) + 1]))

    def _mark_thinking_stale(self, turns: list[Json]) -> bool:
        """Omit the thinking blocks of `turns` from later requests. Return whether there were any."""
        hashes = {
            _hash_thinking(block)
            for turn in turns
            for block in turn["content"]
            if block["type"] in THINKING_TYPES
        }
        self._stale_hashes |= hashes
        return bool(hashes)

    def _adapt_request(self, body: Json) -> Json:
        """Return `body` without the features that `_record_unsupported` has recorded."""
        if body.get("thinking") == {"type": "disabled"}:
            body = body | {"thinking": {"type": self._thinking_off}}
        if not self._can_force_tools and _is_tool_forced(body):
            choice = {key: value for key, value in body["tool_choice"].items() if key != "name"}
            body = body | {"tool_choice": choice | {"type": "auto"}}
        if self._stale_hashes:
            for turn in body["messages"]:
                turn["content"] = [
                    b
                    for b in turn["content"]
                    if b["type"] not in THINKING_TYPES or _hash_thinking(b) not in self._stale_hashes
                ]
        return body


def _is_tool_forced(body: Json) -> bool:
    return body.get("tool_choice", {}).get("type") in ("any", "tool")


def _hash_thinking(thinking: Json) -> int:
    return hash(str(thinking.get("signature") or thinking.get("data")))
