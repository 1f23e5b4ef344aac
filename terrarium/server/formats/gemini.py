"""Conversion between Gemini's `generateContent`, which LiteLLM and DSPy use, and Chat Completions."""

from collections.abc import Iterator
from typing import Any

import orjson
from pydantic.alias_generators import to_snake

from terrarium.errors import RequestRejected
from terrarium.models.parts import parse_call_arguments
from terrarium.models.provider import Json, Usage
from terrarium.models.usage import read_usage
from terrarium.server.formats.chat import (
    PROVIDER_TOOLS_ERROR,
    TEXT_ONLY_ERROR,
    ModelRequest,
    parse_chat_request,
)

_UNCHANGED_PARAMETERS = ("temperature", "top_p", "frequency_penalty", "presence_penalty")
_RENAMED_PARAMETERS = {"max_output_tokens": "max_tokens", "stop_sequences": "stop", "candidate_count": "n"}
_TOOL_CHOICES = {"ANY": "required", "NONE": "none"}
_FINISH_REASONS = {"length": "MAX_TOKENS", "content_filter": "SAFETY"}


def parse_request(body: Json) -> ModelRequest:
    body = _normalize_keys(body)
    config = _normalize_keys(body.get("generation_config"))
    tools = list(map(_normalize_keys, body.get("tools") or ()))
    if any(tool.keys() - {"function_declarations"} for tool in tools):
        raise RequestRejected(PROVIDER_TOOLS_ERROR)
    system = [body["system_instruction"] | {"role": "system"}] if body.get("system_instruction") else []
    calling_config = _normalize_keys(_normalize_keys(body.get("tool_config")).get("function_calling_config"))
    chat = {key: config.get(key) for key in _UNCHANGED_PARAMETERS}
    chat |= {chat_key: config.get(key) for key, chat_key in _RENAMED_PARAMETERS.items()}
    chat["messages"] = list(_convert_turns([*system, *body["contents"]]))
    chat["tools"] = [
        _convert_function(_normalize_keys(declaration))
        for tool in tools
        for declaration in tool["function_declarations"]
    ]
    chat["tool_choice"] = _TOOL_CHOICES.get(calling_config.get("mode", ""))
    names = calling_config.get("allowed_function_names") or []
    if len(names) == 1:
        chat["tool_choice"] = {"type": "function", "function": {"name": names[0]}}
    if schema := config.get("response_json_schema") or _to_json_schema(config.get("response_schema")):
        chat["response_format"] = {"type": "json_schema", "json_schema": {"name": "output", "schema": schema}}
    elif config.get("response_mime_type") == "application/json":
        chat["response_format"] = {"type": "json_object"}
    return parse_chat_request(chat)


def format_response(completion: Json) -> Json:
    choice, usage = completion["choices"][0], read_usage(completion.get("usage")) or Usage()
    parts: list[Json] = [{"text": choice["message"].get("content") or ""}]
    if calls := choice["message"].get("tool_calls"):
        parts = [*filter(lambda part: part["text"], parts), *map(_convert_tool_call, calls)]
    candidate = {"index": 0, "content": {"role": "model", "parts": parts}}
    return {
        "candidates": [candidate | {"finishReason": _FINISH_REASONS.get(choice["finish_reason"], "STOP")}],
        "usageMetadata": {
            "promptTokenCount": usage.input,
            "candidatesTokenCount": usage.output - usage.reasoning,
            "thoughtsTokenCount": usage.reasoning,
            "totalTokenCount": usage.input + usage.output,
        },
        "modelVersion": completion.get("model", ""),
        "responseId": completion.get("id", ""),
    }


def _normalize_keys(message: Json | None) -> Json:
    """Convert keys to snake_case. Gemini also accepts camelCase, and clients mix the two."""
    return {to_snake(key): value for key, value in (message or {}).items()}


def _to_json_schema(schema: Any) -> Any:
    """Convert a Gemini `schema`, whose type names may be uppercase, to JSON Schema."""
    if isinstance(schema, dict):
        return {
            key: value.lower() if key == "type" and isinstance(value, str) else _to_json_schema(value)
            for key, value in schema.items()
        }
    return list(map(_to_json_schema, schema)) if isinstance(schema, list) else schema


def _convert_function(declaration: Json) -> Json:
    schema = declaration.get("parameters_json_schema") or _to_json_schema(declaration.get("parameters"))
    metadata = {key: declaration[key] for key in ("name", "description") if key in declaration}
    return {"type": "function", "function": metadata | {"parameters": schema or {"type": "object"}}}


def _convert_turns(turns: list[Json]) -> Iterator[Json]:
    """Yield `turns` as messages. Ids are optional, so a result matches its function's oldest pending call."""
    pending_calls: list[Json] = []
    for number, turn in enumerate(turns):
        texts, calls = [], list[Json]()
        for part in map(_normalize_keys, turn["parts"]):
            if function_call := part.get("function_call"):
                function = {
                    "name": function_call["name"],
                    "arguments": orjson.dumps(function_call.get("args", {})).decode(),
                }
                call = {"id": f"call_{number}_{len(calls)}", "type": "function", "function": function}
                if signature := part.get("thought_signature"):
                    call["extra_content"] = {"google": {"thought_signature": signature}}
                calls.append(call)
            elif result := part.get("function_response"):
                names = [call["function"]["name"] for call in pending_calls]
                id = pending_calls.pop(names.index(result["name"]))["id"]
                yield {
                    "role": "tool",
                    "tool_call_id": id,
                    "content": orjson.dumps(result["response"]).decode(),
                }
            elif "text" not in part:
                raise RequestRejected(TEXT_ONLY_ERROR)
            elif not part.get("thought"):
                texts.append(part["text"])
        pending_calls += calls
        if texts or calls:
            role = "assistant" if turn.get("role") == "model" else turn.get("role") or "user"
            yield {"role": role, "content": "\n".join(texts)} | ({"tool_calls": calls} if calls else {})


def _convert_tool_call(call: Json) -> Json:
    signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
    part = {"functionCall": {"name": call["function"]["name"], "args": parse_call_arguments(call)}}
    return part | ({"thoughtSignature": signature} if signature else {})
