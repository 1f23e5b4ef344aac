"""The interface between the gateway and a provider. Requests and replies use the Chat Completions format."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

Json = dict[str, Any]

OnChunk = Callable[[Json], Awaitable[None]] | None
STREAM_END: Json = {}
"""The sentinel for `data: [DONE]` among a stream's events."""
MALFORMED_ERRORS = (AttributeError, LookupError, TypeError, ValueError)
"""The exceptions that reading JSON of the wrong shape can raise."""

OVERFLOW = "context_length_exceeded"
"""The `code` of a rejected call whose prompt is too long for the model."""
CONTENT_POLICY = "content_filter"
"""The `code` of a call that the provider rejected under its content policy."""


@dataclass(frozen=True)
class Usage:
    """The tokens of one call, as the provider reported them."""

    input: int = 0
    """Every prompt token, those read from or written to a cache included."""
    output: int = 0
    """Every generated token, reasoning included."""
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0
    billed: int = 0
    """Picodollars, if the provider reports the call's cost or a surcharge. Otherwise 0."""
    cache_write_1h: int = 0
    """The part of `cache_write` that is kept for an hour, at a higher price."""
    flex: bool = False
    """Whether the reply reports that the flex tier served the call."""


@dataclass(frozen=True)
class Completion:
    body: Json
    """A complete chat completion with exactly one choice, also after a stream."""
    usage: Usage | None
    """None if the provider reported none; the call is then charged at its reservation."""


class ProviderError(Exception):
    """A call that gave no completion. The message never holds the key.

    | kind | Meaning | The gateway |
    |---|---|---|
    | `busy` | Rate-limited or overloaded | Reduces concurrency and retries |
    | `down` | Not reached, or a server error | Retries |
    | `dropped` | Sent, then lost: it may have been billed | Bills the reservation and retries |
    | `rejected` | This request is invalid or refused | Answers the engine according to `code` |
    | `fatal` | No request will work: key, credit, model name | Stops the sweep |

    An error of any kind has `usage` if tokens are known to be billed. Without it, only `dropped` may cost.
    """

    def __init__(
        self,
        kind: Literal["busy", "down", "dropped", "rejected", "fatal"],
        message: str,
        *,
        retry_after: float | None = None,
        code: str = "invalid_request",
        usage: Usage | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        self.code = code
        self.usage = usage


class Provider(Protocol):
    """One model behind one API. It does not retry or count money: the gateway does both."""

    async def complete(
        self, request: Json, max_tokens: int, seed: int, on_chunk: OnChunk = None
    ) -> Completion:
        """Send one call, once, with the configured model and effort; stream it if `on_chunk` is given.

        `request` has `messages` and only these of the engine's parameters: `tools`, `tool_choice`,
        `parallel_tool_calls`, `response_format`, `stop`, `temperature`, `top_p`, `frequency_penalty`,
        `presence_penalty`. At most `max_tokens` are generated, reasoning included.
        """

    async def count_tokens(self, request: Json) -> int | None:
        """Return an upper bound on the prompt's tokens from the provider's free counter, if it has one."""
