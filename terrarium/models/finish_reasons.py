"""Map the providers' finish reasons to those of Chat Completions."""

import re

from terrarium.models.provider import CONTENT_POLICY

FAULT = "error"
"""The provider aborted the reply for a reason of its own, so the call is retried."""
NATIVE_REASON_FIELD = "native_finish_reason"
"""The field of a choice with the provider's reason, if it was cut off by anything but the output limit."""
WINDOW_REASONS = ("model_length", "model_context_window_exceeded")
"""The native reasons for a reply that filled the context window."""
OUTPUT_LIMIT_REASONS = ("length", "max_tokens", "max_output_tokens")

_NATIVE_REASONS = {
    "stop": ("stop", "end", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed"),
    "tool_calls": ("tool_calls", "tool_call", "tool_use", "function_call"),
    FAULT: (
        *("error", "failed", "abort", "aborted", "cancelled"),
        *("insufficient_system_resource", "network_error", "server_timeout"),
    ),
}
_NORMALIZED = {native: reason for reason, natives in _NATIVE_REASONS.items() for native in natives}
# Gemini sends its native finish reasons, with or without the prefix "content_filter: ".
_FILTERED = re.compile(
    "(?:image_)?(?:safety|recitation|prohibited_content)"
    "|content_filter|blocklist|spii|model_armor|refusal|sensitive|guardrail"
)


def normalize_finish_reason(native_reason: str | None) -> str:
    """Return `stop`, `tool_calls`, `length`, `content_filter` or `FAULT`.

    An unknown reason becomes `length`, so that the reply is treated as incomplete. None becomes `stop`,
    because some servers mark a normal end only by completing the response.
    """
    reason = (native_reason or "stop").lower()
    return CONTENT_POLICY if _FILTERED.match(reason) else _NORMALIZED.get(reason, "length")
