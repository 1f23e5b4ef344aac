"""A sweep's models by role: `model`, and each of `models.ROLE`."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from terrarium.errors import UsageError
from terrarium.models.config import ModelConfig, resolve_model_config
from terrarium.models.prices import Prices, Tier, find_prices

DEFAULT_ROLE, SOLVER_ROLE, GRADER_ROLE = "model", "solver", "grader"


class Model(NamedTuple):
    """A resolved model. `prices` is None if they are unknown."""

    role: str
    config: ModelConfig
    prices: Prices | None

    @property
    def paid(self) -> bool:
        """True also for a hosted model whose price is unknown."""
        return self.prices is None or not self.prices.free

    @property
    def setting(self) -> str:
        return get_role_setting(self.role)


@dataclass(frozen=True)
class Models:
    """All the models of a sweep. They share one gateway, one budget and one bill."""

    default: Model
    additional: tuple[Model, ...] = ()

    @classmethod
    def resolve(cls, model: ModelConfig, additional: Mapping[str, ModelConfig]) -> "Models":
        """Fill in names, limits and today's prices. Needs no key and no network."""
        models = []
        for role, config in [(DEFAULT_ROLE, model), *sorted(additional.items())]:
            with rewrite_role_errors(role):
                resolved = resolve_model_config(config)
                models.append(Model(role, resolved, find_prices(resolved)))
        return cls(models[0], tuple(models[1:]))

    def __iter__(self) -> Iterator[Model]:
        return iter((self.default, *self.additional))

    def to_settings(self) -> dict[str, Any]:
        """Return the models' identities and prices, as the ledger stores them."""
        prices = {model.role: model.prices and model.prices.model_dump() for model in self}
        return {
            "model": self.default.config.get_identity(),
            "models": {model.role: model.config.get_identity() for model in self.additional},
            "prices": prices.pop(DEFAULT_ROLE),
            "role_prices": prices,
        }

    def serialize_public(self) -> list[Any]:
        """Return what an engine can see of the models, as JSON. It holds no address and no path."""
        public_fields = {"provider", "context_tokens", "max_output_tokens"}
        return [
            [
                role,
                config.model_dump(include=public_fields) | {"name": config.label},
                prices and prices.model_dump(),
            ]
            for role, config, prices in self
        ]

    @classmethod
    def deserialize_public(cls, serialized: list[Any]) -> "Models":
        default, *additional = (
            Model(role, ModelConfig(**config), prices and Prices.model_validate(prices))
            for role, config, prices in serialized
        )
        return cls(default, tuple(additional))

    def with_frozen_prices(self, settings: Mapping[str, Any]) -> "Models":
        frozen = dict(settings.get("role_prices") or {})
        frozen |= {DEFAULT_ROLE: settings["prices"]} if "prices" in settings else {}
        parsed = {role: prices and Prices.model_validate(prices) for role, prices in frozen.items()}
        default, *additional = (model._replace(prices=parsed.get(model.role, model.prices)) for model in self)
        return replace(self, default=default, additional=tuple(additional))

    @cached_property
    def highest_prices(self) -> Prices | None:
        """Prices at which no call costs less than it does on any of the models. None if one is unknown."""
        known = [model.prices for model in self if model.prices]
        if len(known) <= len(self.additional):
            return None
        if not self.additional:
            return known[0]
        tiers = [tier for prices in known for tier in prices.tiers]

        def build_max_tier(above: int) -> Tier:
            reached = [tier for tier in tiers if tier.above <= above]
            return Tier(**{key: max(getattr(t, key) or 0 for t in reached) for key in Tier.model_fields})

        ceiling = Prices(tiers=tuple(map(build_max_tier, sorted({tier.above for tier in tiers}))))
        return Prices() if all(prices.free for prices in known) else ceiling

    @property
    def max_call_cost(self) -> int:
        """The maximum cost of one call: in picodollars, or in tokens if a price is unknown."""

        def estimate_max_cost(model: Model) -> int:
            window, output = model.config.context_tokens or 0, model.config.max_output_tokens or 0
            if self.highest_prices and model.prices:
                return model.prices.estimate_max_cost(window - output, output)
            return window

        return max(map(estimate_max_cost, self))

    def find(self, name: str, preferred: str) -> Model | None:
        """Return the model that a request names by role or by name, with or without a `provider/` prefix.

        If several roles have that name, `preferred` comes first, and then `model`.
        """
        roles = {SOLVER_ROLE: self.default, GRADER_ROLE: self.default} | {model.role: model for model in self}
        for requested_name in (name, name.partition("/")[2]):
            name_matches = (
                model for model in (roles[preferred], *self) if model.config.label == requested_name
            )
            if match := roles.get(requested_name) or next(name_matches, None):
                return match
        return None

    def __str__(self) -> str:
        additional = ", ".join(f"{model.role}: {model.config.label}" for model in self.additional)
        return self.default.config.label + (f" ({additional})" if additional else "")


def get_role_setting(role: str) -> str:
    """Return the key under which a role's model is configured."""
    return role if role == DEFAULT_ROLE else f"models.{role}"


def rewrite_for_role(role: str, message: str) -> str:
    """Make a message about `model.KEY` name the key of this role."""
    return re.sub(r"(?<![\w/.-])model(?==|\.(?!gguf)[a-z])", get_role_setting(role), message)


@contextmanager
def rewrite_role_errors(role: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(rewrite_for_role(role, str(error))) from None
