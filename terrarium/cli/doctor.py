"""`terrarium doctor`"""

import shutil
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from terrarium.errors import Outage, UsageError

if TYPE_CHECKING:
    from terrarium.config.schema import Config
    from terrarium.models.config import ModelConfig

USAGE = """\
usage: terrarium doctor [--call] [--cfg] [key=value ...]

Checks the sandbox, the compiler, each model's key and price, the disk and the caches, for a sweep with
these keys. A damaged cache entry is discarded, and rebuilt when it is next needed.
It spends nothing, unless --call asks it to send each model one short prompt."""

MIN_FREE_GB = 1


class CheckWarning(Exception):
    """A missing prerequisite that only some sweeps need. It is printed as a note, and is not a failure."""


def main(arguments: list[str], call: bool = False, cfg: bool = False) -> int:
    from terrarium import sandbox
    from terrarium._util.formatting import make_printable
    from terrarium.cli.options import print_config
    from terrarium.models.roles import DEFAULT_ROLE, rewrite_for_role
    from terrarium.runner.planning.saved_settings import load_settings, read_layers

    config = load_settings(read_layers(arguments))
    if cfg:
        return print_config(config)
    setup = cache(lambda: sandbox.prepare_backend(config.sandbox))

    def check_compiler() -> str:
        if not (compiler := setup().compiler):
            raise CheckWarning("the sandbox has no g++, which Frontier-CS problems need")
        return compiler

    checks: dict[str, Callable[[], str]] = {
        "sandbox": lambda: f"{setup().backend}, with {setup().python}",
        "compiler": check_compiler,
        "disk": lambda: _check_disk(config.out or Path()),
        "caches": _check_caches,
    }
    rows = [(DEFAULT_ROLE, name, check) for name, check in checks.items()]
    for role, model in {DEFAULT_ROLE: config.model, **config.models}.items():
        rows += [(role, name, check) for name, check in _build_model_checks(config, model, call).items()]
    status = 0
    for role, name, check in rows:
        try:
            label, detail = "ok", check()
        except CheckWarning as warning:
            label, detail = "note", rewrite_for_role(role, str(warning))
        except (UsageError, Outage) as error:
            label, detail, status = "FAIL", rewrite_for_role(role, str(error)), 1
        prefix = "" if role == DEFAULT_ROLE else f"{role}: "
        print(make_printable(f"{label:5}{name:9}{prefix}{detail}"), flush=True)
    return status


def _build_model_checks(config: "Config", model: "ModelConfig", call: bool) -> dict[str, Callable[[], str]]:
    from terrarium.models.config import resolve_model_config

    checks: dict[str, Callable[[], str]] = {
        "model": lambda: _check_model(resolve_model_config(model)),
        "key": lambda: _check_key(model),
        "price": lambda: _check_price(config, resolve_model_config(model)),
    }
    if call:
        checks["call"] = lambda: _check_call(resolve_model_config(model))
    return checks


def _check_model(model: "ModelConfig") -> str:
    from terrarium.models.embedded.weights import get_weights_path

    if model.embedded and not model.file and not get_weights_path(model.label).exists():
        raise CheckWarning(f"{model.label} will be downloaded by the first sweep")
    location = "on this machine" if model.embedded else f"at {model.base_url}"
    return f"{model.label} {location}"


def _check_key(model: "ModelConfig") -> str:
    from terrarium.models.config import get_api_key

    return f"{model.key_variable} is set" if get_api_key(model) else "none is needed"


def _check_price(config: "Config", model: "ModelConfig") -> str:
    from terrarium.models.prices import find_prices

    prices = find_prices(model)
    if prices is None:
        problem = "unknown: set model.price.input and model.price.output, or cap budget.tokens"
        raise CheckWarning(problem) if config.budget.tokens and not config.budget.usd else UsageError(problem)
    rate = prices.tiers[0]
    return (
        "free" if prices.free else f"${rate.input / 1e6:g} in, ${rate.output / 1e6:g} out, per million tokens"
    )


def _check_disk(directory: Path) -> str:
    from terrarium._util.paths import get_cache_directory

    existing = next(path for path in (directory.resolve(), *directory.resolve().parents) if path.exists())
    free = {path: shutil.disk_usage(path).free / 1e9 for path in (existing, get_cache_directory(""))}
    fullest = min(free, key=free.__getitem__)
    if free[fullest] < MIN_FREE_GB:
        raise UsageError(
            f"only {free[fullest]:.2f} GB is free in {fullest}; expected at least {MIN_FREE_GB} GB"
        )
    return f"{free[fullest]:.0f} GB free"


def _check_caches() -> str:
    from terrarium._util.formatting import format_count, format_list
    from terrarium._util.paths import get_cache_directory
    from terrarium.sandbox.environments.store import CACHE_KINDS
    from terrarium.sandbox.shared import invalidate_damaged_directories
    from terrarium.task.external.trial_cache import validate_trial_cache
    from terrarium.task.frontier.toolchain import validate_build_cache

    names = [*(f"environments/{kind}" for kind in CACHE_KINDS), "datasets"]
    damaged = [path for name in names for path in invalidate_damaged_directories(get_cache_directory(name))]
    damaged += [*validate_build_cache(), *validate_trial_cache()]
    if damaged:
        entries = format_count(len(damaged), "entry is", "entries are")
        raise CheckWarning(f"{entries} damaged, and will be rebuilt: {format_list(map(str, damaged))}")
    return f"intact in {get_cache_directory('')}"


def _check_call(model: "ModelConfig") -> str:
    import asyncio

    from terrarium.models.connect import open_provider
    from terrarium.models.provider import Completion, ProviderError

    async def send_prompt() -> Completion:
        async with open_provider(model) as provider:
            return await provider.complete({"messages": [{"role": "user", "content": "Say OK."}]}, 64, 0)

    try:
        usage = asyncio.run(send_prompt()).usage
    except ProviderError as error:
        raise Outage(str(error)) from None
    if not usage:
        raise CheckWarning("the reply has no usage, so each call would be charged its maximum cost")
    return f"it answered, for {usage.input} + {usage.output} tokens"
