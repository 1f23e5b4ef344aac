"""Read a configuration file or a preset, including the files in its `defaults` list."""

from pathlib import Path
from typing import Any, get_args

import yaml
from omegaconf._utils import get_yaml_loader

from terrarium._util.mappings import merge_mappings
from terrarium._util.paths import PRESET_DIRECTORY
from terrarium._util.textfile import open_yaml
from terrarium.errors import UsageError
from terrarium.models.config import ModelConfig

_LITELLM_PROVIDERS = {"hosted_vllm": "vllm", "ollama_chat": "ollama"}


def read_config_file(path: Path, parents: tuple[Path, ...] = ()) -> dict[str, Any]:
    """Return a file's settings, with `${...}` unresolved. `parents` are the files that include it."""
    if path.resolve() in parents:
        raise UsageError(f"{path} includes itself through `defaults`")
    with open_yaml(path) as (text, _):
        # `OmegaConf.create` would refuse a prompt template in which `${` is not a valid interpolation.
        loaded = yaml.load(text, get_yaml_loader())
    if not (loaded and isinstance(loaded, dict)):
        raise UsageError(f"{path} must hold settings such as 'seeds: 3'")
    file_settings = {str(key).lower(): value for key, value in loaded.items()}
    entries = file_settings.pop("defaults", None) or []
    if not isinstance(entries, list):
        raise UsageError(
            f"{path}: `defaults` must be a list such as [base, {{model: openai}}], got {entries!r}"
        )
    if "_self_" not in entries:
        entries = [*entries, "_self_"]
    settings: dict[str, Any] = {}
    for entry in entries:
        layer = file_settings if entry == "_self_" else _read_default(entry, path, parents)
        earlier_roles, later_roles = settings.get("models"), layer.get("models")
        settings = merge_mappings(settings, layer) | _merge_models(settings, layer, ["model"])
        if isinstance(earlier_roles, dict) and isinstance(later_roles, dict):
            roles = [role for role, model in later_roles.items() if model is not None]
            settings["models"] |= _merge_models(earlier_roles, later_roles, roles)
    return settings


def _merge_models(earlier: dict[str, Any], later: dict[str, Any], keys: list[str]) -> dict[str, Any]:
    """Merge the model under each of `keys` that `later` has."""
    models = {}
    for key in filter(later.__contains__, keys):
        old, new = (get_model_settings({"model": layer.get(key, {})}) for layer in (earlier, later))
        # A model's name and URL are specific to its provider, so a change of provider discards them.
        switched = len({old.get("provider"), new.get("provider")} - {None}) > 1
        models[key] = new if switched else merge_mappings(old, new)
    return models


def get_model_settings(layer: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of the `model` section of `layer`. A string means PROVIDER or PROVIDER/NAME."""
    model = layer.get("model", {})
    return dict(model) if isinstance(model, dict) else split_model_name(str(model)) or {"provider": model}


def split_model_name(text: str) -> dict[str, Any] | None:
    """Parse a LiteLLM model name such as "openai/gpt-6.1-sol". Return None for an unsupported provider."""
    prefix, _, name = text.partition("/")
    provider = _LITELLM_PROVIDERS.get(prefix, prefix)
    known = provider in get_args(ModelConfig.model_fields["provider"].annotation)
    return {"provider": provider, "name": name} if name and known else None


def _read_default(entry: object, path: Path, parents: tuple[Path, ...]) -> dict[str, Any]:
    """Return the settings that one `entry` of a `defaults` list refers to."""
    if isinstance(entry, str):
        name = entry if entry.endswith((".yaml", ".yml")) else f"{entry}.yaml"
        # A user's preset may extend a built-in preset of the same group.
        for file in (path.parent / name, PRESET_DIRECTORY / path.parent.name / name):
            if file.is_file() and not (entry == "config" and file.samefile(path)):
                return read_config_file(file, (*parents, path.resolve()))
        if entry in ("config", "/config"):  # The built-in defaults, which always apply.
            return {}
        raise UsageError(f"{path}: `defaults` names {entry!r}, but there is no file {path.parent / name}")
    pairs = entry.items() if isinstance(entry, dict) else [(entry, None)]
    choices = {str(group).removeprefix("override ").lstrip("/"): name for group, name in pairs}
    if others := choices.keys() - {"model", "experiment"}:
        raise UsageError(f"{path}: `defaults` takes only model, experiment and files, not {min(others)!r}")
    return choices
