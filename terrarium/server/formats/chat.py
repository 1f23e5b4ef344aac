"""Validation of Chat Completions requests, which are the gateway's internal format."""

from dataclasses import dataclass
from typing import Any

import orjson

from terrarium._util.hashing import compute_digest
from terrarium.errors import RequestRejected
from terrarium.models.provider import Json
from terrarium.models.roles import DEFAULT_ROLE
from terrarium.toolkit.replies import read_proposal

FORWARDED_PARAMETERS = (
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "response_format",
    "stop",
    "temperature",
    "top_p",
    "frequency_penalty",
    "presence_penalty",
)
"""Other parameters are dropped: the gateway sets the effort and the seed, and others could raise the cost."""

# Tokens that a provider adds around the text: its chat template, and its instructions for using tools.
CALL_OVERHEAD_TOKENS, MESSAGE_OVERHEAD_TOKENS, TOOLS_OVERHEAD_TOKENS = 64, 8, 1024

TEXT_ONLY_ERROR = "a message needs a role and only text, as nothing else has a cost known beforehand"
PROVIDER_TOOLS_ERROR = "only tools that the caller runs are allowed: a provider's own have no known cost"


@dataclass(frozen=True)
class ModelRequest:
    request: Json
    max_tokens: int | None
    max_prompt_tokens: int
    """An upper bound on the prompt's tokens, given that a token is at least one byte."""
    role: str = DEFAULT_ROLE
    """The role of the model that serves the request."""
    requested_model: str | None = None
    """The model name in the request, if the sweep has no such model."""

    def hash_content(self, evaluation: bytes | None) -> bytes:
        """Hash the request. `DEFAULT_ROLE` is omitted, so that single-model ledgers keep their keys."""
        roles = [] if self.role == DEFAULT_ROLE else [self.role]
        return compute_digest(self.request, self.max_tokens, evaluation, *roles)


def parse_chat_request(body: Json) -> ModelRequest:
    messages = body.get("messages")
    if (
        not isinstance(messages, list)
        or not messages
        or not all(isinstance(message, dict) for message in messages)
    ):
        raise RequestRejected("`messages` must be a list of one or more message objects")
    if body.get("n") not in (None, 1):
        raise RequestRejected(f"`n` must be 1, got {body['n']!r:.80}: make one call for each sample")
    if not all(map(_is_text, messages)):
        raise RequestRejected(TEXT_ONLY_ERROR)
    tools = body.get("tools") or []
    if not isinstance(tools, list) or not all(_has_type(tool, "function") for tool in tools):
        raise RequestRejected(PROVIDER_TOOLS_ERROR)
    max_tokens = next(
        (body[key] for key in ("max_completion_tokens", "max_tokens") if body.get(key) is not None), None
    )
    if max_tokens is not None and (type(max_tokens) is not int or max_tokens < 1):
        raise RequestRejected(f"`max_tokens` must be a positive integer, got {max_tokens!r:.80}")
    request = {"messages": messages} | {
        key: body[key] for key in FORWARDED_PARAMETERS if body.get(key) not in (None, [])
    }
    return ModelRequest(
        request, max_tokens, estimate_max_prompt_tokens(request, len(messages), has_tools=bool(tools))
    )


def estimate_max_prompt_tokens(request: Json, message_count: int, *, has_tools: bool) -> int:
    overhead = CALL_OVERHEAD_TOKENS + MESSAGE_OVERHEAD_TOKENS * message_count
    if has_tools:
        overhead += TOOLS_OVERHEAD_TOKENS
    return len(orjson.dumps(request)) + overhead


def is_empty(completion: Json) -> bool:
    choice = completion["choices"][0]
    message = choice["message"]
    if message.get("tool_calls"):
        return False
    return not read_proposal(message.get("content"), choice["finish_reason"])


def _has_type(value: Any, *kinds: str) -> bool:
    return isinstance(value, dict) and value.get("type") in kinds


def _is_text(message: Json) -> bool:
    content = message.get("content")
    if not isinstance(message.get("role"), str) or message.get("audio"):
        return False
    if isinstance(content, list):
        return all(_has_type(part, "text", "refusal") for part in content)
    return content is None or isinstance(content, str)
