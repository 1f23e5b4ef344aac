"""OpenAI's Responses API. Input items are forwarded unchanged, and recorded in the ledger as messages."""

from collections.abc import Iterator
from dataclasses import replace

from terrarium.errors import RequestRejected
from terrarium.models.provider import Json, Usage
from terrarium.models.responses import NATIVE_FIELD, as_tool_call
from terrarium.models.usage import read_usage
from terrarium.server.formats.chat import (
    PROVIDER_TOOLS_ERROR,
    TEXT_ONLY_ERROR,
    ModelRequest,
    estimate_max_prompt_tokens,
    parse_chat_request,
)

FORWARDED_PARAMETERS = ("instructions", "tools", "tool_choice", "text", "prompt_cache_key")
"""Forwarded in addition to the sampling parameters. Others are dropped, as for Chat Completions."""

_INCOMPLETE_REASONS = {"length": "max_output_tokens", "content_filter": "content_filter"}
_SERVER_STATE_PARAMETERS = ("previous_response_id", "conversation", "prompt")
_TEXT_PARTS = ("input_text", "output_text", "refusal")


def parse_request(body: Json) -> ModelRequest:
    if stored := next((key for key in _SERVER_STATE_PARAMETERS if body.get(key)), None):
        raise RequestRejected(f"`{stored}` has no cost known beforehand: send the whole input in `input`")
    _check_tools(body.get("tools") or [])
    request_input = body["input"]
    items = [{"role": "user", "content": request_input}] if isinstance(request_input, str) else request_input
    # The provider would resolve a reasoning item without `encrypted_content` from its stored state.
    items = [item for item in items if item.get("type") != "reasoning" or item.get("encrypted_content")]
    system = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
    call = parse_chat_request(
        {key: body.get(key) for key in ("temperature", "top_p", "parallel_tool_calls")}
        | {"messages": [*system, *filter(None, map(_convert_item, items))]}
        | {"max_tokens": body.get("max_output_tokens")}
    )
    native = {key: body[key] for key in FORWARDED_PARAMETERS if body.get(key)} | {"input": items}
    bound = estimate_max_prompt_tokens(native, len(items), has_tools=True)
    return replace(call, request=call.request | {NATIVE_FIELD: native}, max_prompt_tokens=bound)


def parse_as_chat(body: Json) -> ModelRequest:
    """Convert `body` to Chat Completions, for a model that has no Responses API."""
    chat = parse_request(body).request
    native, messages = chat.pop(NATIVE_FIELD), list[Json]()
    for message in chat["messages"]:
        # Chat Completions merges the text and tool calls of one assistant turn into one message.
        if message.get("tool_calls") and messages and messages[-1]["role"] == "assistant":
            messages[-1]["tool_calls"] = [*messages[-1].get("tool_calls", ()), *message["tool_calls"]]
        else:
            messages.append(message | ({"role": "system"} if message["role"] == "developer" else {}))
    choice, output_format = native.get("tool_choice"), native.get("text", {}).get("format")
    return parse_chat_request(
        chat
        | {"messages": messages, "max_tokens": body.get("max_output_tokens")}
        | {"tools": [_to_nested(tool) for tool in native.get("tools", ())]}
        | {"tool_choice": _to_nested(choice) if isinstance(choice, dict) else choice}
        | {"response_format": output_format and _to_nested(output_format)}
    )


def _to_nested(flat: Json) -> Json:
    """Nest the fields of a tool or response format under its type, as Chat Completions does."""
    fields = {key: value for key, value in flat.items() if key != "type" and value is not None}
    return {"type": flat["type"]} | ({flat["type"]: fields} if fields else {})


def format_response(completion: Json) -> Json:
    response: Json = completion["choices"][0]["message"].get(NATIVE_FIELD)
    # There is no native response if OpenAI returned an error for a refusal or an exhausted output limit.
    return response or _from_chat(completion)


def _from_chat(completion: Json) -> Json:
    choice, usage = completion["choices"][0], read_usage(completion.get("usage")) or Usage()
    id, message = completion.get("id", ""), choice["message"]
    part = {"type": "output_text", "text": message.get("content"), "annotations": []}
    output = []
    if part["text"]:
        output.append({"type": "message", "id": f"msg_{id}", "role": "assistant", "content": [part]})
    for call in message.get("tool_calls") or ():
        output.append({"type": "function_call", "id": call["id"], "call_id": call["id"], **call["function"]})
    incomplete_reason = _INCOMPLETE_REASONS.get(choice["finish_reason"])
    return {
        "id": id,
        "object": "response",
        "created_at": completion.get("created", 0),
        "model": completion.get("model"),
        "status": "incomplete" if incomplete_reason else "completed",
        "incomplete_details": incomplete_reason and {"reason": incomplete_reason},
        "output": [item | {"status": "completed"} for item in output],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": usage.input,
            "input_tokens_details": {"cached_tokens": usage.cache_read},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning},
            "total_tokens": usage.input + usage.output,
        },
    }


def iter_events(response: Json) -> Iterator[Json]:
    for number, event in enumerate(_iter_unnumbered_events(response)):
        yield event | {"sequence_number": number}


def _iter_unnumbered_events(response: Json) -> Iterator[Json]:
    initial_fields: Json = {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield {"type": "response.created", "response": response | initial_fields}
    for index, item in enumerate(response["output"]):
        parts = item["content"] if item["type"] == "message" else []
        empty_item = item | {"content": []} if parts else item
        yield {"type": "response.output_item.added", "output_index": index, "item": empty_item}
        for number, part in enumerate(parts):
            location = {"item_id": item["id"], "output_index": index, "content_index": number}
            empty = {"text": ""} if "text" in part else {}
            yield {"type": "response.content_part.added", **location, "part": part | empty}
            if empty:
                yield {
                    "type": "response.output_text.delta",
                    **location,
                    "delta": part["text"],
                    "logprobs": [],
                }
                yield {"type": "response.output_text.done", **location, "text": part["text"], "logprobs": []}
            yield {"type": "response.content_part.done", **location, "part": part}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    status = "incomplete" if response.get("incomplete_details") else "completed"
    yield {"type": f"response.{status}", "response": response}


def _check_tools(tools: list[Json]) -> None:
    for tool in tools:
        if tool["type"] == "namespace":
            _check_tools(tool["tools"])
        elif tool["type"] not in ("function", "custom"):
            raise RequestRejected(PROVIDER_TOOLS_ERROR)


def _convert_item(item: Json) -> Json | None:
    """Return `item` as a message, or None if it has no such form. Reject unknown item types."""
    match item.get("type", "message"):
        case "message":
            return {"role": item["role"], "content": _extract_text(item["content"])}
        case "function_call" | "custom_tool_call":
            return {"role": "assistant", "content": None, "tool_calls": [as_tool_call(item)]}
        case "function_call_output" | "custom_tool_call_output":
            return {"role": "tool", "tool_call_id": item["call_id"], "content": _extract_text(item["output"])}
        case "additional_tools":
            _check_tools(item["tools"])
        case "reasoning":
            pass
        case kind:
            raise RequestRejected(f"an item of type {str(kind)[:80]!r} has no cost known beforehand")
    return None


def _extract_text(content: str | list[Json]) -> str:
    if isinstance(content, str):
        return content
    if any(part["type"] not in _TEXT_PARTS for part in content):
        raise RequestRejected(TEXT_ONLY_ERROR)
    return "\n".join(part.get("text") or part.get("refusal", "") for part in content)
