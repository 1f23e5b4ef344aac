"""The gateway's state for one model."""

from dataclasses import dataclass, field

from terrarium.models.caching import CacheLifetime, get_cache_lifetime
from terrarium.models.prices import Prices
from terrarium.models.provider import Provider
from terrarium.models.roles import DEFAULT_ROLE, Model
from terrarium.server.gateway.throttle import Throttle


@dataclass
class ServedModel:
    """A model with its provider and a separate throttle, so that a busy provider does not slow the others."""

    model: Model
    provider: Provider
    throttle: Throttle
    rejections: int = 0
    """The number of consecutive requests that the provider rejected for an unknown reason."""
    prices: Prices = field(init=False)
    cache_lifetime: CacheLifetime = field(init=False)

    def __post_init__(self) -> None:
        self.prices = self.model.prices or Prices()
        self.cache_lifetime = get_cache_lifetime(self.model.config, self.prices)

    @property
    def provider_label(self) -> str:
        """The provider's name in error messages."""
        return "the provider" if self.model.role == DEFAULT_ROLE else f"the provider of {self.model.setting}"
