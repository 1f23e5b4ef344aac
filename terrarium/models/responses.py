"""Translate Chat Completions to OpenAI's Responses API, which newer models need for tools with reasoning."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing

from terrarium.models.caching import OPENAI_BREAKPOINT
from terrarium.models.parts import extract_text
from terrarium.models.provider import Json
from terrarium.models.usage import from_responses

STATE_FIELD = "openai_state"
"""The field of an assistant's message that carries its encrypted reasoning to the next call."""
NATIVE_FIELD = "openai_native"
"""The field that carries a request, or its reply, for a caller that uses the Responses API directly."""

_UNCHANGED_PARAMETERS = (
    "model",
    "temperature",
    "top_p",
    "parallel_tool_calls",
    "service_tier",
    "prompt_cache_options",
)


def translate_request(chat: Json, max_tokens: int) -> Json:
    body = {key: chat[key] for key in _UNCHANGED_PARAMETERS if key in chat} | {
        "input": [item for message in chat["messages"] for item in _iter_input_items(message)],
        "max_output_tokens": max_tokens,
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }
    if effort := chat.get("reasoning_effort"):
        body["reasoning"] = {"effort": effort}
    if tools := chat.get("tools"):
        # Unlike in Chat Completions, `strict` defaults to true in this API.
        body["tools"] = [{"parameters": None, "strict": False, **_flatten_fields(tool)} for tool in tools]
    if choice := chat.get("tool_choice"):
        body["tool_choice"] = choice if isinstance(choice, str) else _flatten_fields(choice)
    if response_format := chat.get("response_format"):
        body["text"] = {"format": _flatten_fields(response_format)}
    native: Json = chat.get(NATIVE_FIELD, {})
    return body | native


async def as_completions(responses: AsyncGenerator[Json, None], native: bool) -> AsyncGenerator[Json, None]:
    async with aclosing(responses):
        async for response in responses:
            completion = _to_completion(response)
            if native:
                # Drop the echoed instructions and tools, or the ledger would store them with every reply.
                stored_response: Json = {**response, "instructions": None, "tools": []}
                completion["choices"][0]["message"] |= {NATIVE_FIELD: stored_response, STATE_FIELD: None}
            yield completion


def as_tool_call(item: Json) -> Json:
    function = {"name": item["name"], "arguments": item.get("arguments", item.get("input", ""))}
    return {"id": item["call_id"], "type": "function", "function": function}


def _flatten_fields(nested: Json) -> Json:
    return {"type": nested["type"], **nested.get(nested["type"], {})}


def _iter_input_items(message: Json) -> Iterator[Json]:
    text = extract_text(message.get("content"))
    if message["role"] == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": text}
        return
    if message.get("content") == [{"type": "text", "text": text, **OPENAI_BREAKPOINT}]:
        yield {
            "role": message["role"],
            "content": [{"type": "input_text", "text": text, **OPENAI_BREAKPOINT}],
        }
        return
    state, calls = message.get(STATE_FIELD) or {}, message.get("tool_calls") or ()
    yield from state.get("reasoning", ())
    if text or not calls:
        phase = {"phase": state["phase"]} if state.get("phase") else {}
        yield {"role": message["role"], "content": text, **phase}
    for call in calls:
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        yield {"type": "function_call", "call_id": call["id"], "name": name, "arguments": arguments}


def _to_completion(response: Json) -> Json:
    message_items, reasoning_items, call_items = (
        [item for item in response["output"] if item["type"] in kinds]
        for kinds in (["message"], ["reasoning"], ["function_call", "custom_tool_call"])
    )
    texts = ("".join(part.get("text", "") for part in item["content"]) for item in message_items)
    message: Json = {
        "content": "\n\n".join(texts) or None,
        "tool_calls": list(map(as_tool_call, call_items)),
    }
    if message_items or call_items:  # OpenAI refuses reasoning that no message or call follows.
        reasoning_keys = ("type", "id", "summary", "encrypted_content")
        message[STATE_FIELD] = {
            "reasoning": [
                {k: item[k] for k in reasoning_keys}
                for item in reasoning_items
                if item.get("encrypted_content")
            ],
            "phase": message_items[-1].get("phase") if message_items else None,
        }
    incomplete_reason = (response.get("incomplete_details") or {}).get("reason")
    finish_reason = incomplete_reason or response.get("status")
    usage = from_responses(response.get("usage"))
    header = {"id": response["id"], "created": int(response["created_at"]), "model": response["model"]}
    return header | {"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage}
