"""Process set-up that engine processes and judge workers share."""

import os
import random
import sys

from terrarium import sandbox

NO_KEY = "terrarium-has-no-key-for-this-url"
"""The value of every key variable. A client with another URL sends this placeholder, not the token."""

# The prefix of each provider's environment variables, and the suffix that its clients expect in a base URL.
_CLIENTS = {
    "OPENAI": "/v1",
    "ANTHROPIC": "",
    "CEREBRAS": "/v1",
    "MOONSHOT": "/v1",
    "OPENROUTER": "/v1",
    "HOSTED_VLLM": "/v1",
    "GEMINI": "",
    "OLLAMA": "",
    "OLLAMA_CHAT": "",
}
LITELLM_SETTINGS = {
    # LiteLLM and DSPy would otherwise download these files, which would count as an unmetered connection.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}
# DSPy may first be imported during an evaluation, and must not find cached replies on disk.
_LIBRARY_SETTINGS = LITELLM_SETTINGS | {"DSPY_CACHEDIR": os.devnull}


def build_gateway_variables(url: str, token: str) -> dict[str, str]:
    """Return the variables with which the `openai` and `anthropic` clients, LiteLLM and DSPy are metered."""
    variables = {"TERRARIUM_URL": url, "TERRARIUM_TOKEN": token}
    for prefix, suffix in _CLIENTS.items():
        base = f"{url}/token/{token}{suffix}"
        variables |= {f"{prefix}_API_BASE": base, f"{prefix}_API_KEY": NO_KEY}
        if prefix in ("OPENAI", "ANTHROPIC"):
            variables[f"{prefix}_BASE_URL"] = base
    return variables


def configure_environment(url: str, token: str, setup: sandbox.Setup | None) -> None:
    os.environ.update(build_gateway_variables(url, token) | _LIBRARY_SETTINGS)
    if setup:
        sandbox.set_backend(setup)


def disable_reply_caches() -> None:
    """Disable DSPy's reply cache, with which one run would get free replies that another has paid for."""
    if configure := getattr(sys.modules.get("dspy"), "configure_cache", None):
        configure(enable_disk_cache=False, enable_memory_cache=False)


def seed_randomness(seed: int) -> None:
    """Seed `random` and NumPy, so that forks draw different numbers and a resumed sweep the same numbers."""
    random.seed(seed)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(seed)
