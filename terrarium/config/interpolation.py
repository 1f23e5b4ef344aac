"""Resolve `${...}` in the merged settings, except in prompts and templates."""

from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from terrarium.errors import UsageError

# Engine options may contain prompts. A composition member's engine options are under `options`.
ENGINE_OPTIONS = ("engines", "ablate", "options")


class _Verbatim:
    """Wraps a value that OmegaConf would otherwise interpolate, convert or reject."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __str__(self) -> str:
        return str(self.value)


def escape_values(value: Any, verbatim: bool = True) -> Any:
    """Wrap the Python objects in `value` in `_Verbatim`, and also strings with `${` if `verbatim`."""
    if type(value) is dict and all(type(key) is str for key in value):
        return {key: escape_values(item, verbatim or key in ENGINE_OPTIONS) for key, item in value.items()}
    if type(value) is list:
        return [escape_values(item, verbatim) for item in value]
    if type(value) is str:  # OmegaConf reads "???" as a missing value.
        return _Verbatim(value) if value == "???" or (verbatim and "${" in value) else value
    return value if value is None or type(value) in (bool, int, float, _Verbatim) else _Verbatim(value)


def interpolate_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return `settings` with every `${...}` resolved against one OmegaConf tree."""
    try:
        tree = OmegaConf.create(escape_values(settings, verbatim=False), flags={"allow_objects": True})
        return dict(_unwrap_values(OmegaConf.to_container(tree, resolve=True)))
    except OmegaConfBaseException as error:
        cause = str(error).partition("\n")[0]
        raise UsageError(
            f"{error.full_key}: cannot resolve ${{...}}: {cause}. Write ${{oc.env:NAME}} for an "
            "environment variable, and \\${ for the characters themselves"
        ) from None
    except RecursionError:
        raise UsageError("invalid settings: they nest too deeply, or refer to themselves") from None


def _unwrap_values(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unwrap_values(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_unwrap_values(item) for item in value]
    return value.value if isinstance(value, _Verbatim) else value
