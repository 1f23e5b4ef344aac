"""Classify providers' error responses into the kinds of `ProviderError`."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from terrarium.models.provider import CONTENT_POLICY, OVERFLOW, ProviderError


def _compile_alternatives(*phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(phrases), re.IGNORECASE)


# Account errors. "exceeded your current quota" is excluded, because Gemini uses it for a rate limit.
_ACCOUNT = _compile_alternatives(
    "insufficient_quota",
    "exceeded_current_quota_error",
    "credit_balance_exhausted|(spend|usage)_limit_exceeded",
    "enforced_spend_limit_reached",
    "insufficient (balance|credits)",
    "credit balance is too low",
    "billing_(error|hard_limit|not_active)",
    "reached your specified .{0,20}usage limits",
    "api.key.(not valid|invalid|expired)",
    "(valid|incorrect) api key",
    "location is not supported",
    "request too large for .{0,200}per min",
)
_CONTENT_POLICY = _compile_alternatives(
    "content.(filter|policy|management.policy|moderation)|ResponsibleAIPolicy",  # Azure, Anthropic, Moonshot
    "(cyber|bio)_policy|policy_violation|usage polic(y|ies)|for safety reasons",  # OpenAI
    r"(was|been) flagged|flagged (as|for|by)|error_type\W+refusal",  # OpenAI, OpenRouter
    r"PROHIBITED_CONTENT|block_?reason|blocked.{0,40}(safety|recitation|blocklist)",  # Gemini
    "considered high risk",  # Moonshot
    "Content Exists Risk",  # DeepSeek
    "data_?inspection_?failed|inappropriate content",  # Alibaba
    "unsafe or sensitive content|contentFilter",  # Z.ai
    "violates (usage|safety) guidelines",  # xAI
)
# The account was suspended. These messages can also match _CONTENT_POLICY.
_SUSPENDED = _compile_alternatives(
    "access_terminated|account_deactivated",
    "(account|organization|resource) (has been|is) (temporarily )?(deactivated|disabled|suspended|blocked)",
)
_TOO_LONG = _compile_alternatives(
    "context.(length|window|size|limit)",
    "prompt is too long",
    "input token count .{0,40}exceeds",
    "exceeded model token limit|input token length too long",
    "maximum model length",
    "reduce the length of the messages",
)
# The model refuses one of the sweep's settings, or all tools, so every other call would fail too.
_SETTINGS = _compile_alternatives(
    r"reasoning[._ ]effort|output_config\.effort|effort (parameter|level)",
    r"thinking(\.type|.level|.budget)|adaptive thinking|not support (thinking|tool|function)",
    "reasoning is mandatory|invalid think value|between_tools",
    "service.tier|flex (processing )?is not (available|supported)",
    "enable-auto-tool-choice|tools param requires",
    "model_not_found|invalid model|not a valid model|unexpected model name|not a chat model",
    "model .{0,100}(does not exist|not found)",
)
_OUTPUT_LIMIT = re.compile(r"max_?(completion_|output_?)?tokens", re.IGNORECASE)
_WINDOW = re.compile(r"maximum context length is (\d+)")
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}
# A proxy timed out, so the model may have finished and billed the call.
_TIMEOUTS = (408, 499, 504, 520, 524)


def classify_status(status: int, text: str, headers: Mapping[str, str]) -> ProviderError:
    """Return the error for an HTTP status and its body."""
    message = f"the provider answered {status}: {text}"
    retry_after = _parse_retry_after(headers, text)
    if _SUSPENDED.search(text) and status < 500 and "flagged_input" not in text:
        return ProviderError("fatal", message)
    # This comes before the other phrases, because OpenRouter's moderation quotes the prompt.
    if status in (400, 403, 422, 451) and _CONTENT_POLICY.search(text):
        return ProviderError("rejected", message, code=CONTENT_POLICY)
    if status == 402 and re.search("in.flight", text):  # OpenRouter holds credit for each call in flight.
        return ProviderError("busy", message, retry_after=retry_after)
    if status == 404 and "max price" in text:
        return ProviderError("fatal", f"no host is that cheap, so raise model.price; {message}")
    if status < 500 and _ACCOUNT.search(text):
        return ProviderError("fatal", message)
    if status in (429, 529) or (status == 503 and (retry_after is not None or "overloaded" in text.lower())):
        return ProviderError("busy", message, retry_after=retry_after)
    if status in _TIMEOUTS:
        return ProviderError("dropped", message, retry_after=retry_after)
    if status == 413 or (status in (400, 422) and _TOO_LONG.search(text)):
        return ProviderError("rejected", message, code=OVERFLOW)
    if status >= 500 or status == 409:
        return ProviderError("down", message, retry_after=retry_after)
    if status in (400, 422) and not _SETTINGS.search(text):
        return ProviderError("rejected", message)
    return ProviderError("fatal", message)


def classify_body_error(error: Any, text: str) -> ProviderError:
    """Classify an error in the body or stream of a 200 response. The model may already have run."""
    fields = error if isinstance(error, dict) else {}
    code = fields.get("code")
    if _CONTENT_POLICY.search(text):  # Inside a reply it may have any status, or none.
        code = 400
    status = code if isinstance(code, int) else _STATUS_OF_TYPE.get(str(fields.get("type")))
    classified = classify_status(
        status or (400 if _ACCOUNT.search(text) or _TOO_LONG.search(text) else 500), text, {}
    )
    return ProviderError("dropped", str(classified)) if classified.kind == "down" else classified


def classify_output_limit_error(error: ProviderError, max_tokens: int) -> ProviderError:
    """Make `error` fatal if `max_tokens` exceeds what the model accepts with any prompt."""
    window = _WINDOW.search(str(error))
    if window and int(window[1]) <= max_tokens:
        return ProviderError("fatal", f"set model.context_tokens={window[1]}; {error}")
    # The budget may have lowered the limit below the provider's minimum. That ends only one stage.
    is_about_output_limit = error.code not in (OVERFLOW, CONTENT_POLICY) and _OUTPUT_LIMIT.search(str(error))
    if is_about_output_limit and max_tokens > 1024:
        return ProviderError("fatal", f"lower model.max_output_tokens; {error}")
    return error


def _parse_retry_after(headers: Mapping[str, str], text: str) -> float | None:
    value = headers.get("retry-after", "")
    if date := parsedate_tz(value):
        return max(0.0, mktime_tz(date) - time.time())
    in_body = re.search(r'"(?:retryDelay|Retry-After)": ?"([\d.]+)s?"', text)  # Gemini, OpenRouter
    for number, unit in ((headers.get("retry-after-ms", ""), 1000), (value, 1), (in_body and in_body[1], 1)):
        with suppress(ValueError):
            if 0 <= (seconds := float(number or "") / unit) < math.inf:
                return seconds
    return None
