"""Parse `key=value` arguments, `--config` and `--config-dir` into layers of settings."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from terrarium.config.arguments import parse_arguments
from terrarium.config.file import read_config_file
from terrarium.errors import UsageError

# Hydra's grammar would reject or alter many paths and names, so the values of these keys are not parsed.
TEXT_KEYS = {
    "out",
    "name",
    "author",
    "branch",
    "cluster",
    "model.name",
    "model.base_url",
    "frontier_cs.root",
    "config_dir",
}
LIST_KEYS = {"tasks", "optimizers", "plugins", "rerun", "ledgers"}
KEY = re.compile(r"\+{0,2}([A-Za-z_][\w-]*(?:\.[\w-]+){0,32})=(.*)", re.DOTALL)
ITEM = re.compile(r"""\s*('[^']*'|"[^"]*"|(?:\$\{[^{}]*\}|[^,])+)""")
PLAIN = re.compile(r"(?P<literal>true|false|(0|[1-9][0-9]{0,17})(\.[0-9]{1,17})?)|(?!(inf|nan)$)[a-z]+")
"""Common values, parsed without Hydra, whose import takes 10% of a short command's time."""
REFERENCE = re.compile(r"\$\{[^{}]*\}")


def read_overrides(
    arguments: Sequence[str], read_config: Callable[[Path], dict[str, Any]] = read_config_file
) -> list[dict[str, Any]]:
    """Return layers of settings, lowest priority first: each `--config`, then each `key=value`."""
    parsed = parse_arguments(arguments)
    layers = [read_config(Path(name).expanduser()) for name in parsed.config]
    for argument in parsed.positional:
        match = KEY.fullmatch(argument)
        if not match:
            raise UsageError(
                f"{argument!r} is not of the form key=value; write a list as tasks=[a,b], with no spaces"
            )
        layers.append(build_nested_setting(match[1], _parse_value(match[1], match[2])))
    return layers + [{"config_dir": directory} for directory in parsed.config_dir]


def build_nested_setting(key: str, value: Any) -> dict[str, Any]:
    first, _, subkey = key.partition(".")
    return {first: build_nested_setting(subkey, value) if subkey else value}


def _parse_value(key: str, text: str) -> Any:
    if text == "null":
        return None
    if not text:
        raise UsageError(f"{key}= needs a value")
    generic_key = re.sub(r"^models\.[^.]+", "model", key)
    if generic_key in TEXT_KEYS or generic_key.startswith("model.headers."):
        return _strip_quotes(text)
    if key in LIST_KEYS:
        return text if REFERENCE.fullmatch(text) else read_list(text)
    if plain := PLAIN.fullmatch(text):
        return json.loads(text) if plain["literal"] else text
    return _parse_with_hydra(text)


def _parse_with_hydra(text: str) -> Any:
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    try:
        override = OverridesParser.create().parse_override(f"key={text}")
        return text if override.is_sweep_override() else override.value()
    except (HydraException, RecursionError):
        return text


def read_list(text: str) -> list[str]:
    """Return the items of `[a,b]` or `a,b` as strings."""
    inside = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    return [_strip_quotes(item.strip()) for item in ITEM.findall(inside) if item.strip()]


def _strip_quotes(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text
