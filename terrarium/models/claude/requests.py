"""From a Chat Completions request to a Messages one."""

from itertools import groupby
from typing import Any

from terrarium.models.caching import CLAUDE_BREAKPOINT, count_system_messages, is_conversation
from terrarium.models.config import ModelConfig
from terrarium.models.parts import NO_REPLY, extract_text, parse_call_arguments
from terrarium.models.provider import Json

THINKING_TYPES = ("thinking", "redacted_thinking")

_THINKING_BUDGETS = {"low": 2048, "medium": 8192, "high": 16_384, "xhigh": 32_768, "max": 65_536}
_MIN_THINKING_BUDGET = 1024


def translate_request(request: Json, config: ModelConfig, max_tokens: int) -> Json:
    """Return the prompt's fields, which the token counter also takes. Claude has no sampling parameters."""
    body = {"model": config.name, **_build_thinking_fields(config, max_tokens)}
    if is_conversation(request):
        body |= CLAUDE_BREAKPOINT
    messages = request["messages"]
    first = count_system_messages(messages)
    if system := [block for message in messages[:first] for block in _build_text_blocks(message)]:
        body["system"] = [*system[:-1], system[-1] | CLAUDE_BREAKPOINT]
    body["messages"] = _build_turns(messages[first:])
    if request.get("tools"):
        body["tools"] = [_convert_tool(tool["function"]) for tool in request["tools"]]
        body["tool_choice"] = _convert_tool_choice(request, body.get("thinking", {}).get("type", "disabled"))
    if schema := (request.get("response_format") or {}).get("json_schema"):
        body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": schema["schema"]}
    return body


def get_stop_sequences(request: Json) -> list[str]:
    stop = request.get("stop") or []
    return [text for text in ([stop] if isinstance(stop, str) else stop) if text.strip()]


def _build_thinking_fields(config: ModelConfig, max_tokens: int) -> Json:
    effort = config.reasoning_effort
    if effort is None:
        return {}
    if effort != "none" and not config.has_thinking_budget:
        return {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}
    budget = min(_THINKING_BUDGETS.get(effort, 0), max_tokens // 2)
    if budget < _MIN_THINKING_BUDGET:
        return {"thinking": {"type": "disabled"}}
    return {"thinking": {"type": "enabled", "budget_tokens": budget}}


def _build_turns(messages: list[Json]) -> list[Json]:
    turns = []
    for is_claude, run in groupby(messages, key=lambda message: message["role"] == "assistant"):
        blocks = [
            block
            for message in run
            for block in (build_assistant_blocks if is_claude else _build_user_blocks)(message)
        ]
        if not is_claude:
            blocks.sort(key=lambda block: block["type"] != "tool_result")
        if all(block["type"] in THINKING_TYPES for block in blocks):
            blocks = [{"type": "text", "text": NO_REPLY}]
        turns.append({"role": "assistant" if is_claude else "user", "content": blocks})
    return turns


def _build_text_blocks(message: Json) -> list[Json]:
    text = extract_text(message.get("content"))
    return [{"type": "text", "text": text}] if text.strip() else []


def _build_user_blocks(message: Json) -> list[Json]:
    if message["role"] != "tool":
        return _build_text_blocks(message)
    return [
        {
            "type": "tool_result",
            "tool_use_id": message["tool_call_id"],
            "content": _build_text_blocks(message),
        }
    ]


def build_assistant_blocks(message: Json) -> list[Json]:
    """Rebuild an assistant turn. `claude_blocks` holds the thinking, which must be resent unchanged."""
    text = extract_text(message.get("content"))
    calls = [_convert_tool_call(call) for call in message.get("tool_calls") or ()]
    blocks = []
    for block in message.get("claude_blocks") or ():
        if block["type"] == "text":
            blocks += _build_text_blocks({"content": text[: block["length"]]})
            text = text[block["length"] :]
        elif block["type"] in THINKING_TYPES:
            blocks.append(block)
        elif calls:
            blocks.append(calls.pop(0))
    blocks += _build_text_blocks({"content": text}) + calls
    # A truncated reply can end in a thinking block, which the API rejects.
    while blocks and blocks[-1]["type"] in THINKING_TYPES:
        blocks.pop()
    return blocks


def _convert_tool_call(call: Json) -> Json:
    return {
        "type": "tool_use",
        "id": call["id"],
        "name": call["function"]["name"],
        "input": parse_call_arguments(call),
    }


def _convert_tool(function: Json) -> Json:
    tool = {
        "name": function["name"],
        "input_schema": {"type": "object", **(function.get("parameters") or {})},
    }
    return tool | {key: function[key] for key in ("description", "strict") if function.get(key)}


def _convert_tool_choice(request: Json, thinking: str) -> Json:
    requested: Any = request.get("tool_choice") or "auto"
    if requested == "none":
        return {"type": "none"}
    choice: Json
    if requested == "auto" or thinking != "disabled":  # Forced tool use is incompatible with thinking.
        choice = {"type": "auto"}
    elif requested == "required":
        choice = {"type": "any"}
    else:
        choice = {"type": "tool", "name": requested["function"]["name"]}
    if request.get("parallel_tool_calls") is False:
        choice["disable_parallel_tool_use"] = True
    return choice
