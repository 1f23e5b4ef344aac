"""Helpers that the providers share for reading requests and replies."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import orjson

from terrarium.models.provider import MALFORMED_ERRORS, Json, ProviderError

NO_REPLY = "(no reply)"
"""The placeholder for an empty assistant turn, which several providers reject."""

# Every escape is matched in turn, so that the second half of `\\` never starts one.
_ESCAPE = re.compile(r"\\(?:ud[89ab]\w\w\\ud[c-f]\w\w|(?P<lone>ud[89a-f][0-9a-f]{2})|.)", re.IGNORECASE)


def extract_text(content: str | list[Json] | None) -> str:
    if not isinstance(content, list):
        return "" + (content or "")
    if any(part["type"] != "text" for part in content):
        raise ProviderError("rejected", "this model takes only text")
    return "\n".join(part["text"] for part in content)


def replace_lone_surrogates(json_text: str) -> str:
    """Replace each escaped half of a surrogate pair by U+FFFD. JSON allows one, but UTF-8 cannot hold it."""
    return _ESCAPE.sub(lambda escape: "\\ufffd" if escape["lone"] else escape[0], json_text)


def parse_call_arguments(call: Json) -> Json:
    """Return a tool call's arguments, or none if they are not an object, as when the reply was cut off."""
    try:
        arguments = orjson.loads(replace_lone_surrogates(call["function"]["arguments"]))
    except orjson.JSONDecodeError:
        return {}
    return arguments if isinstance(arguments, dict) else {}


@contextmanager
def reject_malformed_request() -> Iterator[None]:
    """Refuse a request of the wrong shape, as the provider would."""
    try:
        yield
    except MALFORMED_ERRORS as error:
        raise ProviderError("rejected", f"not a valid Chat Completions request: {error!r}") from None
