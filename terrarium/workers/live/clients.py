"""Meter `openai` and `anthropic` clients that were created, with their base URL, before the evaluation."""

import os
import re
import sys
from typing import Any

_PROVIDER_URLS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
_MODEL_CALL = re.compile(r"/(chat/completions|responses|v1/messages)(\?.*)?")
_GATEWAY = re.compile(r"http://127\.0\.0\.1:\d+/token/[\w-]+(/v1)?")

_caller_settings: dict[str, tuple[str, str | None]] = {}
"""The URL and key that each library's client gets from the caller's environment."""
_patched: set[str] = set()


def record_caller_settings() -> None:
    for library, url in _PROVIDER_URLS.items():
        base, key = (os.environ.get(f"{library.upper()}_{name}") for name in ("BASE_URL", "API_KEY"))
        _caller_settings[library] = (base or url).rstrip("/"), key


def redirect_clients() -> None:
    """Patch the imported client libraries, so that calls during an evaluation go to the gateway."""
    for library in _PROVIDER_URLS.keys() - _patched:
        if client_class := getattr(sys.modules.get(f"{library}._base_client"), "BaseClient", None):
            _patched.add(library)
            _patch_client_class(client_class, library)


def _patch_client_class(client_class: Any, library: str) -> None:
    original = client_class._prepare_url

    def prepare_url(client: Any, url: str) -> Any:
        gateway = os.environ.get(f"{library.upper()}_BASE_URL", "")
        if _GATEWAY.fullmatch(gateway) and url.startswith("/") and _should_meter(client, library, url):
            url = gateway + url
        return original(client, url)

    client_class._prepare_url = prepare_url


def _should_meter(client: Any, library: str, path: str) -> bool:
    base = str(client.base_url).rstrip("/")
    url, key = _caller_settings[library]
    if _GATEWAY.fullmatch(base):  # An earlier evaluation created the client, possibly for another run.
        return True
    has_different_key = key and getattr(client, "api_key", None) != key
    return base == url and not has_different_key and bool(_MODEL_CALL.fullmatch(path))
