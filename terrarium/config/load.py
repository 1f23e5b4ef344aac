"""Merge the built-in defaults, presets and a user's settings into one configuration."""

import os
import re
from collections.abc import Sequence
from copy import deepcopy
from functools import cache, reduce
from pathlib import Path
from typing import Any

from terrarium._util.mappings import merge_mappings
from terrarium._util.paths import PRESET_DIRECTORY
from terrarium._util.validation import validate_model
from terrarium.config.file import get_model_settings, read_config_file
from terrarium.config.interpolation import ENGINE_OPTIONS, interpolate_settings
from terrarium.config.preset_files import find_presets
from terrarium.config.schema import Config
from terrarium.errors import UsageError

Presets = dict[str, dict[str, Path]]

_ENDPOINT = ("provider", "base_url", "key_variable", "headers", "concurrency", "timeout")
_RESERVED = ["model", *ENGINE_OPTIONS]


def load_config(layers: Sequence[dict[str, Any]]) -> Config:
    """Return the validated configuration. Each layer is a dictionary of settings, and later ones win."""
    return validate_model(Config, merge_layers(layers))


def merge_layers(layers: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Merge the defaults, the named experiment and `layers`, in that order, and resolve `${...}`."""
    presets = find_presets(list_preset_directories(layers))
    base_layers = [{"model": os.environ["TERRARIUM_MODEL"]}] if os.environ.get("TERRARIUM_MODEL") else []
    experiments = [layer["experiment"] for layer in layers if layer.get("experiment") is not None]
    if experiments:
        file = _find_preset(presets, "experiment", experiments[-1])
        base_layers.append(read_config_file(file))
        if "experiment" in base_layers[-1]:
            raise UsageError(f"{file}: to build on another experiment, write `defaults: [NAME]`")
    layers = [*base_layers, *layers]
    preset_file, models = _choose_preset(presets, [get_model_settings(layer) for layer in layers])
    values = _load_defaults(preset_file or presets["model"]["local"])
    for layer, model in zip(layers, models, strict=True):
        values = merge_mappings(values, layer | {"model": model})
    values["models"] = {
        role: _resolve_role_model(presets, values["model"], role_layers)
        for role, role_layers in group_layers_by_role(layers).items()
    }
    return interpolate_settings(
        {key: item for key, item in values.items() if key not in ("experiment", "config_dir")}
    )


def _choose_preset(
    presets: Presets, models: list[dict[str, Any]]
) -> tuple[Path | None, list[dict[str, Any]]]:
    """Return the last preset named in the layers `models`, and each layer's settings that apply to it."""
    providers = [model.pop("provider", None) for model in models]
    files = [_find_preset(presets, "model", name) if name else None for name in providers]
    preset_file = next(filter(None, reversed(files)), None)
    # Discard the settings of a layer that names a different preset.
    return preset_file, [
        model if file in (None, preset_file) else {} for model, file in zip(models, files, strict=True)
    ]


def group_layers_by_role(layers: Sequence[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    """Return the layers of each `models.ROLE` section. `null` removes the earlier layers."""
    roles: dict[str, list[dict[str, Any]]] = {}
    for section in (layer["models"] for layer in layers if "models" in layer):
        if section is None:
            roles.clear()
        elif not isinstance(section, dict):
            raise UsageError("models takes a role, as in models.solver=openai models.solver.name=NAME")
        for role, settings in (section or {}).items():
            if role in _RESERVED or not re.fullmatch(r"[a-z][a-z0-9_]*", str(role)):
                raise UsageError(f"models.{role}: a role is a word in lower case, other than {_RESERVED}")
            roles.setdefault(role, []).append(get_model_settings({"model": settings}))
            if settings is None:
                del roles[role]
    return roles


def _resolve_role_model(
    presets: Presets, model: dict[str, Any], layers: list[dict[str, Any]]
) -> dict[str, Any]:
    """Resolve a role. Without a provider it inherits the endpoint of `model`; without a name, all of it."""
    preset_file, layers = _choose_preset(presets, layers)
    overrides = reduce(merge_mappings, layers)
    if preset_file:
        return merge_mappings(_load_defaults(preset_file)["model"], overrides)
    inherited = {key: model[key] for key in model if "name" not in overrides or key in _ENDPOINT}
    return merge_mappings(inherited, overrides)


def list_preset_directories(layers: Sequence[dict[str, Any]]) -> list[Path]:
    return [Path(str(layer["config_dir"])).expanduser() for layer in layers if layer.get("config_dir")]


def _find_preset(presets: Presets, group: str, name: object) -> Path:
    if str(name).lower() not in presets[group]:
        hint = "; set the model's own name with model.name" if group == "model" else ""
        raise UsageError(f"unknown {group} {name!r}: choose from {', '.join(presets[group])}{hint}")
    return presets[group][str(name).lower()]


def _load_defaults(model_file: Path) -> dict[str, Any]:
    """Return the unresolved defaults. A user's model preset is merged over its provider's built-in one."""
    overrides = (
        {"provider": model_file.stem}
        if model_file.is_relative_to(PRESET_DIRECTORY)
        else read_config_file(model_file)
    )
    providers = find_presets()["model"]
    if str(overrides.get("provider")) not in providers:
        raise UsageError(
            f"{model_file} must set `provider` to one of {', '.join(providers)}; "
            f"got {overrides.get('provider')!r}"
        )
    built_in = _read_builtin_file(PRESET_DIRECTORY / "config.yaml") | {
        "model": _read_builtin_file(providers[overrides["provider"]])
    }
    return merge_mappings(deepcopy(built_in), {"model": overrides})


_read_builtin_file = cache(read_config_file)
