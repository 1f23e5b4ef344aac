"""Token counts, to and from the `usage` of a chat completion."""

from typing import Any

from terrarium.models.provider import Json, Usage

_VALID_COUNTS = range(10**9)
_ONE_HOUR_FIELD = "ephemeral_1h_input_tokens"


def read_usage(reported: Any) -> Usage | None:
    """Return the billed usage, or None if `reported` is missing or inconsistent."""
    prompt = _read_count(reported, "prompt_tokens")
    completion = _read_count(reported, "completion_tokens")
    total = _read_count(reported, "total_tokens")
    if not prompt or (completion is None and (total is None or total < prompt)):
        return None
    reasoning = _read_count(reported, "completion_tokens_details", "reasoning_tokens") or 0
    output = completion or 0
    if reasoning > output:
        output += reasoning
    # Gemini and xAI count thinking in the total alone.
    output = max(output, (total or 0) - prompt)
    read = min(
        prompt,
        _read_count(reported, "prompt_tokens_details", "cached_tokens")
        or _read_count(reported, "cached_tokens")  # Moonshot
        or _read_count(reported, "prompt_cache_hit_tokens")  # DeepSeek
        or _read_count(reported, "cache_read_input_tokens")  # Proxies for Claude
        or 0,
    )
    details = reported.get("prompt_tokens_details")
    written = min(
        prompt - read,
        _read_count(details, "cache_write_tokens")
        or _read_count(details, "cache_creation_tokens")  # LiteLLM
        or _read_count(details, "cache_creation_input_tokens")  # Alibaba
        or _read_count(reported, "cache_creation_input_tokens")
        or _read_count(reported, "cache_creation_tokens")
        or 0,
    )
    written_1h = min(
        written,
        _read_count(details, "cache_creation_token_details", _ONE_HOUR_FIELD)
        or _read_count(reported, "cache_creation", _ONE_HOUR_FIELD)
        or 0,
    )
    if completion is not None:
        reasoning = max(reasoning, output - completion)
    return Usage(prompt, output, read, written, reasoning, _read_openrouter_bill(reported), written_1h)


def write_usage(usage: Usage) -> Json:
    """Return the `usage` that engines see. It holds nothing that depends on the tier or on the bill."""
    details: Json = {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
    if usage.cache_write_1h:
        details["cache_creation_token_details"] = {_ONE_HOUR_FIELD: usage.cache_write_1h}
    return {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
        "prompt_tokens_details": details,
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
    }


def from_responses(reported: Json | None) -> Json:
    """Rename the counts of the Responses API to those of Chat Completions."""
    return {
        key.replace("input", "prompt").replace("output", "completion"): count
        for key, count in (reported or {}).items()
    }


def _read_openrouter_bill(reported: Json) -> int:
    # Other providers report a `cost` too, in other units.
    if "is_byok" not in reported:
        return 0
    cost = _to_picousd(reported.get("cost"))
    if not reported["is_byok"]:
        return cost
    # With the user's key for the upstream host, `cost` is only OpenRouter's fee.
    upstream = _to_picousd((reported.get("cost_details") or {}).get("upstream_inference_cost"))
    return upstream and upstream + cost


def _to_picousd(usd: Any) -> int:
    return round(usd * 10**12) if isinstance(usd, int | float) and 0 < usd < 10**6 else 0


def _read_count(value: Any, *path: str) -> int | None:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if type(value) is int and value in _VALID_COUNTS else None
