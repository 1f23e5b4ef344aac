"""The `ollama` provider. It uses the native API, because Ollama's Chat Completions API truncates prompts."""

import asyncio
import json
import time
from contextlib import aclosing, suppress

import openai

from terrarium.errors import UsageError
from terrarium.models.config import ModelConfig, get_api_key
from terrarium.models.endpoint import Endpoint
from terrarium.models.parts import extract_text, parse_call_arguments, reject_malformed_request
from terrarium.models.provider import MALFORMED_ERRORS, Completion, Json, OnChunk, ProviderError
from terrarium.models.replies import build_completion, send_as_chunks

_SAMPLING_PARAMETERS = ("temperature", "top_p", "frequency_penalty", "presence_penalty")


class OllamaProvider:
    """Calls `/api/chat`, once it has checked that the server's context window is as large as configured."""

    def __init__(self, config: ModelConfig, key: str | None) -> None:
        self._config = config
        self._endpoint = Endpoint(openai, openai.AsyncOpenAI, config.strip_v1_suffix(), key)
        # `truncate` would drop the start of a long prompt, and `shift` would drop it during a long reply.
        self._settings: Json = {"model": config.label, "stream": False, "truncate": False, "shift": False}
        self._check_lock = asyncio.Lock()
        self._checked = False

    async def aclose(self) -> None:
        await self._endpoint.aclose()

    async def complete(
        self, request: Json, max_tokens: int, seed: int, on_chunk: OnChunk = None
    ) -> Completion:
        with reject_malformed_request():
            body = self._settings | _translate_request(request, self._config, max_tokens, seed)
        async with self._check_lock:
            if not self._checked:
                await self._check_window()
                self._checked = True
        reply = await self._endpoint.fetch_json("api/chat", body)
        try:
            completion = _parse_completion(reply, seed)
        except MALFORMED_ERRORS as error:
            raise ProviderError("dropped", f"the provider's reply is malformed: {error!r}") from None
        await send_as_chunks(completion.body, on_chunk)
        return completion

    async def count_tokens(self, request: Json) -> int | None:
        return None

    async def fetch_window(self) -> int | None:
        """Return the context window that the server gives the model, or None if it does not report one."""
        name = self._config.label.lower()
        # A request with no messages loads the model, and only a loaded model has a window.
        await self._endpoint.fetch_json("api/chat", self._settings | {"messages": []})
        loaded = await self._endpoint.fetch_json("api/ps", None)
        for model in loaded.get("models") or ():
            with suppress(*MALFORMED_ERRORS):  # Older servers do not report the window.
                if model["name"].lower() in (name, f"{name}:latest"):
                    return int(model["context_length"])
        return None

    async def _check_window(self) -> None:
        name, required_tokens = self._config.label, self._config.context_tokens or 0
        window = await self.fetch_window()
        if window and window < required_tokens:
            raise ProviderError(
                "fatal",
                f"Ollama gives {name} a window of {window} tokens, and model.context_tokens is "
                f"{required_tokens}: restart Ollama with OLLAMA_CONTEXT_LENGTH={required_tokens} if "
                f"the model supports it, or start a new sweep with model.context_tokens={window}",
            )


async def fetch_server_window(config: ModelConfig) -> int | None:
    """Like `OllamaProvider.fetch_window`, but return None on an error, which the first call then reports."""
    with suppress(ProviderError, UsageError):
        async with aclosing(OllamaProvider(config, get_api_key(config))) as provider:
            return await provider.fetch_window()
    return None


def _translate_request(request: Json, config: ModelConfig, max_tokens: int, seed: int) -> Json:
    # The defaults are those of Ollama's Chat Completions API.
    options: Json = {"temperature": 1.0, "top_p": 1.0, "num_predict": max_tokens, "seed": seed % 2**31}
    options |= {key: request[key] for key in _SAMPLING_PARAMETERS if key in request}
    if stop := request.get("stop"):
        options["stop"] = [stop] if isinstance(stop, str) else stop
    body: Json = {"messages": _translate_messages(request["messages"]), "options": options}
    if request.get("tools") and request.get("tool_choice") != "none":
        body["tools"] = request["tools"]
    if effort := config.reasoning_effort:
        body["think"] = False if effort == "none" else effort
    response_format = request.get("response_format") or {}
    if response_format.get("type") in ("json_object", "json_schema"):
        body["format"] = response_format.get("json_schema", {}).get("schema", "json")
    return body


def _translate_messages(messages: list[Json]) -> list[Json]:
    translated, tool_names = [], {}
    for message in messages:
        role = "system" if message["role"] == "developer" else message["role"]
        turn: Json = {"role": role, "content": extract_text(message.get("content"))}
        if thinking := message.get("reasoning"):
            turn["thinking"] = thinking
        for call in message.get("tool_calls") or ():
            name = tool_names[call["id"]] = call["function"]["name"]
            function = {"name": name, "arguments": parse_call_arguments(call)}
            turn.setdefault("tool_calls", []).append({"id": call["id"], "function": function})
        if role == "tool":
            call_id = message["tool_call_id"]
            turn |= {"tool_call_id": call_id, "tool_name": tool_names.get(call_id, "")}
        translated.append(turn)
    return translated


def _parse_completion(reply: Json, seed: int) -> Completion:
    if not reply.get("done"):
        raise ProviderError("dropped", "Ollama ended its reply early")
    assistant_message = reply["message"]
    calls = [
        {
            "id": call.get("id") or f"call_{seed % 2**32:x}_{number}",
            "type": "function",
            "function": {
                "name": call["function"]["name"],
                "arguments": json.dumps(call["function"].get("arguments") or {}, ensure_ascii=False),
            },
        }
        for number, call in enumerate(assistant_message.get("tool_calls") or ())
    ]
    message = {"content": assistant_message.get("content"), "tool_calls": calls}
    if thinking := assistant_message.get("thinking"):
        message["reasoning"] = thinking
    header = {"id": f"chatcmpl-{seed % 2**32:x}", "created": int(time.time()), "model": reply["model"]}
    usage = {"prompt_tokens": reply.get("prompt_eval_count"), "completion_tokens": reply.get("eval_count", 0)}
    return build_completion(header, message, reply.get("done_reason"), usage)
