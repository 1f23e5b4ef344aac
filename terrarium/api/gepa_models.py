"""Translate the LiteLLM model names and arguments of a gepa program to Terrarium's model settings."""

import os
import re
import sys
from contextlib import ExitStack
from typing import Any

from terrarium._util.formatting import format_list
from terrarium.config.file import split_model_name
from terrarium.errors import UsageError

_SETTINGS = {
    "api_base": "base_url",
    "base_url": "base_url",
    "max_tokens": "max_output_tokens",
    "max_completion_tokens": "max_output_tokens",
    "reasoning_effort": "reasoning_effort",
    "timeout": "timeout",
}
_BARE_NAMES = {"openai": r"(chat)?gpt-|o\d", "anthropic": r"claude-"}
"""Patterns of the model names for which LiteLLM infers the provider."""


def translate_reflection_model(lm: object, kwargs: dict[str, Any], stack: ExitStack) -> dict[str, Any]:
    """Return the `model` section for gepa's `reflection_lm` and `reflection_lm_kwargs`."""
    if type(lm).__module__ == "gepa.lm" and hasattr(lm, "model"):
        lm, kwargs = lm.model, vars(lm)["completion_kwargs"]
    if not isinstance(lm, str):
        raise UsageError(
            "reflection.reflection_lm is a function or an object, whose calls cannot be metered. "
            'Give the model\'s name, as in "openai/gpt-6.1-sol", '
            'and any URL as reflection_lm_kwargs["api_base"]'
        )
    if unknown := sorted(kwargs.keys() - {*_SETTINGS, "api_key", "num_retries", "drop_params"}):
        raise UsageError(
            f"Terrarium cannot honour {format_list(unknown)} in reflection.reflection_lm_kwargs. "
            f"It takes {format_list([*_SETTINGS, 'api_key'], 9)}"
        )
    if not (model := _translate_model(lm, kwargs, "model", stack)):
        raise UsageError(
            f"reflection.reflection_lm: Terrarium has no provider for {lm!r}. Write PROVIDER/NAME. For any "
            'endpoint with Chat Completions, that is "openai/NAME", with reflection_lm_kwargs["api_base"]'
        )
    return model


def translate_dspy_model(stack: ExitStack) -> dict[str, Any] | None:
    """Return the settings of the model in `dspy.configure(lm=...)`, if the gateway would get its calls."""
    lm = getattr(getattr(sys.modules.get("dspy"), "settings", None), "lm", None)
    kwargs = getattr(lm, "kwargs", {})
    if not lm or kwargs.get("api_base") or kwargs.get("base_url"):
        return None
    return _translate_model(str(getattr(lm, "model", "")), kwargs, "solver", stack)


def _translate_model(name: str, kwargs: dict[str, Any], role: str, stack: ExitStack) -> dict[str, Any] | None:
    bare = (f"{prefix}/{name}" for prefix, start in _BARE_NAMES.items() if re.match(start, name))
    name = next(bare, name)
    if not (model := split_model_name(name)):
        return None
    prefix = name.partition("/")[0].upper()
    # Send the API key to the URL that LiteLLM would use, which may be a proxy.
    if url := os.environ.get(f"{prefix}_BASE_URL") or os.environ.get(f"{prefix}_API_BASE"):
        model["base_url"] = url
    model |= {setting: kwargs[key] for key, setting in _SETTINGS.items() if kwargs.get(key) is not None}
    if model["provider"] == "ollama" and "base_url" in model:
        model["base_url"] = model["base_url"].rstrip("/").removesuffix("/v1") + "/v1"
    if key := kwargs.get("api_key"):
        # Settings are written to the ledger, so they store the variable's name and never the key.
        variable = model["key_variable"] = f"TERRARIUM_{role.upper()}_KEY"
        os.environ[variable] = key
        stack.callback(os.environ.pop, variable, None)
    return model
