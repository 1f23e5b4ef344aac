"""Conversion between Anthropic's Messages API and Chat Completions."""

from collections.abc import Iterator

import orjson

from terrarium.errors import RequestRejected
from terrarium.models.claude.requests import THINKING_TYPES, build_assistant_blocks
from terrarium.models.provider import Json, Usage
from terrarium.models.usage import read_usage
from terrarium.server.formats.chat import (
    PROVIDER_TOOLS_ERROR,
    TEXT_ONLY_ERROR,
    ModelRequest,
    parse_chat_request,
)

_TOOL_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal", "tool_calls": "tool_use"}
_DELTA_FIELDS = {
    "text": [("text_delta", "text")],
    "thinking": [("thinking_delta", "thinking"), ("signature_delta", "signature")],
}


def parse_request(body: Json) -> ModelRequest:
    """Convert the supported fields of `body`. Thinking, speed, caching and betas come from the sweep."""
    tools = body.get("tools") or []
    if body.get("mcp_servers") or any(tool.get("type") not in (None, "custom") for tool in tools):
        raise RequestRejected(PROVIDER_TOOLS_ERROR)
    system = [{"role": "system", "content": text} for text in _extract_texts(body.get("system"))]
    turns = (
        _convert_assistant_turn(turn) if turn["role"] == "assistant" else _convert_user_turn(turn)
        for turn in body["messages"]
    )
    chat = {key: body.get(key) for key in ("max_tokens", "temperature", "top_p")} | {
        "messages": [*system, *(message for turn in turns for message in turn)],
        "tools": list(map(_convert_tool, tools)),
        "stop": body.get("stop_sequences"),
    }
    if choice := body.get("tool_choice"):
        function_choice = {"type": "function", "function": {"name": choice.get("name")}}
        chat["tool_choice"] = _TOOL_CHOICES.get(choice["type"], function_choice)
        chat["parallel_tool_calls"] = False if choice.get("disable_parallel_tool_use") else None
    if output_format := (body.get("output_config") or {}).get("format"):
        schema = {"name": "output", "schema": output_format["schema"]}
        chat["response_format"] = {"type": "json_schema", "json_schema": schema}
    return parse_chat_request(chat)


def format_response(completion: Json) -> Json:
    choice, usage = completion["choices"][0], read_usage(completion.get("usage")) or Usage()
    return {
        "id": completion.get("id", ""),
        "type": "message",
        "role": "assistant",
        "model": completion.get("model", ""),
        "content": build_assistant_blocks(choice["message"]),
        "stop_reason": _STOP_REASONS.get(choice["finish_reason"], "end_turn"),
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.input - usage.cache_read - usage.cache_write,
            "cache_read_input_tokens": usage.cache_read,
            "cache_creation_input_tokens": usage.cache_write,
            "output_tokens": usage.output,
        },
    }


def iter_events(message: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        delta_fields = _DELTA_FIELDS.get(block["type"], [])
        empty: Json = {key: "" for _, key in delta_fields}
        deltas = [{"type": kind, key: block[key]} for kind, key in delta_fields]
        if block["type"] == "tool_use":
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": orjson.dumps(block["input"]).decode()}]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    stop_fields = {key: message[key] for key in ("stop_reason", "stop_sequence")}
    yield {"type": "message_delta", "delta": stop_fields, "usage": message["usage"]}
    yield {"type": "message_stop"}


def _convert_tool(tool: Json) -> Json:
    metadata = {key: tool[key] for key in ("name", "description", "strict") if key in tool}
    return {"type": "function", "function": metadata | {"parameters": tool["input_schema"]}}


def _normalize_blocks(content: str | list[Json] | None) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _extract_texts(content: str | list[Json] | None) -> list[str]:
    if any(block["type"] != "text" for block in _normalize_blocks(content)):
        raise RequestRejected(TEXT_ONLY_ERROR)
    return [block["text"] for block in _normalize_blocks(content)]


def _convert_user_turn(turn: Json) -> Iterator[Json]:
    for block in _normalize_blocks(turn["content"]):
        if block["type"] == "tool_result":
            text = "\n".join(_extract_texts(block.get("content")))
            yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": text}
        else:
            yield {"role": turn["role"], "content": _extract_texts([block])[0]}


def _convert_assistant_turn(turn: Json) -> Iterator[Json]:
    """The reverse of `build_assistant_blocks`."""
    text, calls, layout = "", [], []
    for block in _normalize_blocks(turn["content"]):
        if block["type"] in THINKING_TYPES:
            layout.append({key: value for key, value in block.items() if key != "cache_control"})
        elif block["type"] == "tool_use":
            function = {"name": block["name"], "arguments": orjson.dumps(block["input"]).decode()}
            calls.append({"id": block["id"], "type": "function", "function": function})
            layout.append({"type": "tool_use"})
        else:
            text += _extract_texts([block])[0]
            layout.append({"type": "text", "length": len(block["text"])})
    message: Json = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = calls
    if any(entry["type"] in THINKING_TYPES for entry in layout):
        message["claude_blocks"] = layout
    yield message
