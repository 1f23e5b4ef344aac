"""Providers that speak Chat Completions."""

import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace

import openai
import orjson

from terrarium.models import caching, responses
from terrarium.models.config import ModelConfig
from terrarium.models.endpoint import Endpoint
from terrarium.models.failures import classify_output_limit_error
from terrarium.models.parts import NO_REPLY, reject_malformed_request
from terrarium.models.prices import Prices
from terrarium.models.provider import (
    CONTENT_POLICY,
    OVERFLOW,
    Completion,
    Json,
    OnChunk,
    ProviderError,
    Usage,
)
from terrarium.models.replies import build_completion, receive_completion, send_as_chunks

_OPTIONAL_PARAMETERS = (
    "temperature",
    "top_p",
    "frequency_penalty",
    "presence_penalty",
    "seed",
    "stop",
    "parallel_tool_calls",
    "stream_options",
)
_UNSUPPORTED = re.compile(
    r"unsupported|not (currently )?(support|enabled|permitted)|unknown|unrecognized|deprecated"
    r"|only \S+ is allowed",
    re.IGNORECASE,
)
# Some OpenAI models take tools with reasoning, or the highest effort, only through the Responses API.
_NEEDS_RESPONSES = re.compile("v1/responses|'reasoning_effort' does not support 'max'")


class ChatProvider:
    """Calls a Chat Completions endpoint, and detects unsupported parameters from its errors."""

    def __init__(self, config: ModelConfig, key: str | None, prices: Prices | None = None) -> None:
        self._endpoint = Endpoint(openai, openai.AsyncOpenAI, config, key)
        self._settings = _build_settings(config, prices)
        self._breakpoint = _get_cache_breakpoint(config, prices)
        self._unsupported = {"seed"} if config.seller == "gemini" else set()
        self._uses_responses = False
        # A server without max_completion_tokens may ignore it, whereas an obsolete max_tokens is an error.
        uses_new_limit_name = config.seller in ("openai", "cerebras", "moonshot")
        self._limit_name = "max_completion_tokens" if uses_new_limit_name else "max_tokens"

    async def aclose(self) -> None:
        await self._endpoint.aclose()

    async def complete(
        self, request: Json, max_tokens: int, seed: int, on_chunk: OnChunk = None
    ) -> Completion:
        with reject_malformed_request():
            parameters = {**request, **self._settings, "seed": seed % 2**31}
            parameters["messages"] = [_sanitize_message(message) for message in request["messages"]]
            parameters |= self._get_caching_fields(parameters)
        if on_chunk:
            parameters |= {"stream": True, "stream_options": {"include_usage": True}}
        while True:
            body = {name: value for name, value in parameters.items() if name not in self._unsupported}
            body[self._limit_name] = max_tokens
            uses_responses = self._uses_responses or responses.NATIVE_FIELD in body
            try:
                return await self._call(
                    body, max_tokens, on_chunk, lambda: _estimate_max_usage(request, max_tokens)
                )
            except ProviderError as error:
                if error.code == CONTENT_POLICY:
                    raise
                is_request_error = error.kind in ("rejected", "fatal")
                if is_request_error and not uses_responses and _NEEDS_RESPONSES.search(str(error)):
                    self._uses_responses = True
                    continue
                if error.kind != "rejected":
                    raise
                if "Could not finish the message" in str(error):
                    # OpenAI sends this error when reasoning used up the output limit. The call is billed.
                    truncated = build_completion({"model": body["model"]}, {}, "length", None)
                    await send_as_chunks(truncated.body, on_chunk)
                    return truncated
                if not self._adapt(body, error):
                    raise classify_output_limit_error(error, max_tokens) from None

    async def count_tokens(self, request: Json) -> int | None:
        return None

    def _get_caching_fields(self, body: Json) -> Json:
        """Return the request fields that apply the policy of the `caching` module."""
        conversation = responses.NATIVE_FIELD in body or caching.is_conversation(body)
        if self._breakpoint == caching.CLAUDE_BREAKPOINT:  # Claude caches only up to a breakpoint.
            fields = self._breakpoint if conversation else {}
        elif self._breakpoint and not conversation:  # OpenAI caches the entire prompt by default.
            fields = {"prompt_cache_options": {"mode": "explicit"}}
        else:
            return {}
        return fields | {"messages": caching.mark_system(body["messages"], self._breakpoint)}

    async def _call(
        self, body: Json, max_tokens: int, on_chunk: OnChunk, estimate_max_usage: Callable[[], Usage]
    ) -> Completion:
        native, service_tier = responses.NATIVE_FIELD in body, None

        async def send(path: str, payload: Json) -> AsyncGenerator[Json, None]:
            nonlocal service_tier
            async with aclosing(self._endpoint.send(path, payload)) as events:
                async for event in events:
                    if event.get("system_fingerprint") == "fp_ollama":
                        raise ProviderError(
                            "fatal", "this server is Ollama, which truncates prompts here: use model=ollama"
                        )
                    # Remove the field, so that engines get the same reply on every tier.
                    service_tier = event.pop("service_tier", None) or service_tier
                    yield event

        if self._uses_responses or native:
            with reject_malformed_request():
                translated = responses.translate_request(body, max_tokens)
            events = responses.as_completions(send("responses", translated), native)
        else:
            messages = [{k: v for k, v in m.items() if k != responses.STATE_FIELD} for m in body["messages"]]
            events = send("chat/completions", body | {"messages": messages})
        completion = await receive_completion(events, on_chunk, estimate_max_usage)
        # Some hosts have an undiscounted tier named flex, and may select it without a request for it.
        if completion.usage and service_tier == body.get("service_tier") == "flex":
            return replace(completion, usage=replace(completion.usage, flex=True))
        return completion

    def _adapt(self, body: Json, error: ProviderError) -> bool:
        """Record the parameters that `error` reports as unsupported. Return whether to retry the call."""
        text = str(error)
        if error.code == OVERFLOW or not _UNSUPPORTED.search(text):
            return False
        if "max_tokens" in body and "max_completion_tokens" in text:
            self._limit_name = "max_completion_tokens"
            return True
        unsupported = {
            name for name in _OPTIONAL_PARAMETERS if name in body and re.search(rf"\b{name}\b", text)
        }
        if "Penalty is not enabled" in text:  # Gemini
            unsupported |= {"frequency_penalty", "presence_penalty"} & body.keys()
        self._unsupported |= unsupported
        return bool(unsupported)


def _build_settings(config: ModelConfig, prices: Prices | None) -> Json:
    settings: Json = {"model": config.label}
    if config.reasoning_effort and config.has_thinking_toggle:
        settings["thinking"] = {"type": "disabled"}
    elif config.reasoning_effort:
        settings["reasoning_effort"] = config.reasoning_effort
    if config.tier == "flex":
        settings["service_tier"] = "flex"
    elif config.seller == "openai":
        # Otherwise the project's default tier applies, which may cost twice as much.
        settings["service_tier"] = "default"
    if config.seller == "openrouter" and prices:
        # OpenRouter has many hosts for one model, and a more expensive one would exceed the reservation.
        tier = prices.tiers[0]
        # Add a millionth of a dollar, so that OpenRouter's rounding cannot exclude the listed price.
        rates = {"prompt": tier.input, "completion": tier.output}
        settings["provider"] = {"max_price": {k: f"{(n + bool(n)) / 1e6:f}" for k, n in rates.items()}}
    return settings


def _get_cache_breakpoint(config: ModelConfig, prices: Prices | None) -> Json:
    """Return the field that marks the end of what to cache, or nothing if the model needs none."""
    if not prices:
        return {}
    tier = prices.tiers[0]
    if (
        config.seller == "openrouter"
        and config.label.startswith("anthropic/")
        and tier.cache_read < tier.input
    ):
        return caching.CLAUDE_BREAKPOINT
    return caching.OPENAI_BREAKPOINT if config.seller == "openai" and tier.cache_write > tier.input else {}


def _estimate_max_usage(request: Json, max_tokens: int) -> Usage:
    return Usage(len(orjson.dumps(request)), max_tokens)  # A token is at least a byte.


def _sanitize_message(message: Json) -> Json:
    """Make an earlier reply valid in a request. Its reasoning and thought signatures are kept."""
    if message.get("role") != "assistant":
        return message
    fields = {key: value for key, value in message.items() if value is not None and value != []}
    return fields | {"content": message.get("content") or (None if "tool_calls" in fields else NO_REPLY)}
