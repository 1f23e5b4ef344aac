"""The settings of the commands that work on one task or stage, and the output of `--cfg`."""

import json
import os
import re
from collections.abc import Sequence
from functools import reduce
from typing import Annotated, Any, Literal, TypeVar

import yaml
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from terrarium._util.mappings import merge_mappings
from terrarium._util.validation import validate_model
from terrarium.config.load import merge_layers
from terrarium.config.overrides import read_overrides
from terrarium.config.schema import Author, Config, FrontierConfig, Names, Paths, Section, UserPath
from terrarium.errors import UsageError
from terrarium.models.config import KEY_VARIABLES
from terrarium.registry import NAME_PATTERN
from terrarium.runner.planning.saved_settings import SavedSettings, check_saved_settings, read_layers
from terrarium.stats.improvement import GainSettings
from terrarium.task.catalog import find_tasks
from terrarium.task.spec import TaskSpec

OptionsT = TypeVar("OptionsT", bound=Section)


class JudgeOptions(Section):
    split: Literal["train", "val", "test"] | None = None


class OptimizeOptions(GainSettings):
    optimizer: str | None = None
    min_improvement: NonNegativeFloat | None = None
    branch: str | None = None


class ServeOptions(Section):
    name: Annotated[str, Field(pattern=f"^{NAME_PATTERN.pattern}$")] = "outside"
    seed: Annotated[NonNegativeInt, Field(lt=10**6)] = 0


class ReplayOptions(Section):
    task: str | None = None
    optimizer: str | None = None
    seed: int | None = None
    plugins: Paths = Field(default_factory=list)
    tasks: list[str] | None = None
    frontier_cs: FrontierConfig = FrontierConfig(root=None)


class SubmitOptions(Section):
    author: Author | None = None
    ledger: bool = False


class PublishOptions(SubmitOptions):
    optimizers: Names | None = None
    plugins: Paths = Field(default_factory=list)


class VerifyOptions(Section):
    ledgers: Paths = Field(default_factory=list)
    out: UserPath | None = None
    plugins: Paths = Field(default_factory=list)
    tasks: Names | None = None
    frontier_cs: dict[str, Any] = Field(default_factory=dict)
    sandbox: str = "auto"
    workers: int | None = None


def parse_options(options_class: type[OptionsT], arguments: Sequence[str]) -> OptionsT:
    """Parse the `key=value` arguments of a command that takes none of a sweep's settings."""
    return validate_model(options_class, reduce(merge_mappings, read_overrides(arguments), {}))


def split_options(
    options_class: type[OptionsT], arguments: Sequence[str]
) -> tuple[OptionsT, list[dict[str, Any]]]:
    """Return the command's own options, and the layers of the remaining settings."""
    layers, values = read_overrides(arguments), dict[str, Any]()
    for layer in layers:
        values |= {key: layer.pop(key) for key in options_class.model_fields if key in layer}
    return validate_model(options_class, values), layers


def load_for_task(
    task: str, arguments: Sequence[str], options_class: type[OptionsT]
) -> tuple[Config, OptionsT, TaskSpec]:
    """Return the sweep settings, the command's options (the fields of `options_class`), and the task."""
    layers = [*read_layers(arguments), {"tasks": [task]}]
    saved = layers[0]
    if isinstance(saved, SavedSettings):  # These commands execute one run of the saved sweep.
        optimizers = saved.pop("optimizers")
        saved["seeds"] = 1
        if options_class is OptimizeOptions and len(optimizers) == 1:
            saved["optimizers"] = optimizers
    values = merge_layers(layers)
    options = validate_model(
        options_class, {key: values.pop(key) for key in options_class.model_fields if key in values}
    )
    if isinstance(options, OptimizeOptions) and options.optimizer and isinstance(saved, SavedSettings):
        values["optimizers"] = [options.optimizer]
    config = check_saved_settings(validate_model(Config, values), layers)
    tasks = find_tasks([task], config.frontier_cs.root, config)
    if len(tasks) > 1:
        raise UsageError(
            f"{task} is a suite of {len(tasks)} tasks; name one of them, such as {tasks[0].name}"
        )
    return config, options, tasks[0]


def print_config(config: Config, options: Section | None = None) -> int:
    """Print the settings as YAML, and return the exit status."""
    values = config.model_dump(mode="json") | (options.model_dump(mode="json") if options else {})
    for name in values.keys() - {"engines", "ablate", "compositions"}:
        # Escape `${`, so that it is not interpolated when the output is passed to --config.
        values[name] = json.loads(re.sub(r"(\\*)\$\{", r"\1\1\\\\${", json.dumps(values[name])))
    text = yaml.safe_dump(values, sort_keys=False, allow_unicode=True)
    # `${oc.env:...}` can put an API key into any setting. A short value is a placeholder such as "none".
    model_variables = (model.key_variable or "" for model in (config.model, *config.models.values()))
    for variable in (*KEY_VARIABLES, *model_variables):
        key = os.environ.get(variable, "").strip()
        if len(key) >= 8:
            text = text.replace(key, f"<{variable}>")
    print(text, end="")
    return 0
