"""Conversion between Ollama's `/api/chat` and `/api/generate`, which LiteLLM uses, and Chat Completions."""

import orjson

from terrarium.errors import RequestRejected
from terrarium.models.parts import parse_call_arguments
from terrarium.models.provider import Json, Usage
from terrarium.models.usage import read_usage
from terrarium.server.formats.chat import TEXT_ONLY_ERROR, ModelRequest, parse_chat_request


def parse_request(body: Json) -> ModelRequest:
    options, output_format = body.get("options") or {}, body.get("format")
    system_turns = [{"role": "system", "content": body["system"]}] if body.get("system") else []
    turns = body.get("messages") or [*system_turns, {"role": "user", "content": body["prompt"]}]
    if any(part.get("images") for part in (body, *turns)):
        raise RequestRejected(TEXT_ONLY_ERROR)
    limit = options.get("num_predict") or -1  # A negative value means no limit.
    chat = options | {"messages": list(map(_convert_turn, turns)), "tools": body.get("tools")}
    if isinstance(output_format, dict):
        chat["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "output", "schema": output_format},
        }
    elif output_format:
        chat["response_format"] = {"type": "json_object"}
    return parse_chat_request(chat | {"max_tokens": limit if limit > 0 else None})


def format_response(completion: Json) -> Json:
    """Return an object that is valid for both routes, and also as a single-chunk stream."""
    choice, usage = completion["choices"][0], read_usage(completion.get("usage")) or Usage()
    text = choice["message"].get("content") or ""
    calls = [
        {
            "id": call["id"],
            "function": {"name": call["function"]["name"], "arguments": parse_call_arguments(call)},
        }
        for call in choice["message"].get("tool_calls") or ()
    ]
    return {
        "model": completion.get("model", ""),
        "response": text,
        "message": {"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {}),
        "done": True,
        "done_reason": "length" if choice["finish_reason"] == "length" else "stop",
        "prompt_eval_count": usage.input,
        "eval_count": usage.output,
    }


def _convert_turn(turn: Json) -> Json:
    message: Json = {key: turn[key] for key in ("role", "content", "tool_call_id") if key in turn}
    for call in turn.get("tool_calls") or ():
        function = call["function"] | {"arguments": orjson.dumps(call["function"]["arguments"]).decode()}
        message.setdefault("tool_calls", []).append(
            {"id": call.get("id", ""), "type": "function", "function": function}
        )
    return message
