"""Simulation of a provider's prompt cache for a stage that runs in isolation and is never queued.

A run is charged for the simulated usage. The actual cache hits depend on other runs and on the server's
queues, so the difference is only billed.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from terrarium._util import active_time
from terrarium.models.provider import Usage

ONE_HOUR_SECONDS = 3600
MIN_CACHED_TOKENS, BLOCK_TOKENS = 1024, 128
"""OpenAI caches prompts of at least `MIN_CACHED_TOKENS`, in multiples of `BLOCK_TOKENS`."""


class _Entry(NamedTuple):
    usage: Usage
    stage_time: float
    """The stage's clock at the time from which the provider counts the entry's lifetime."""
    real_time: float

    @property
    def cached(self) -> int:
        return self.usage.cache_read + self.usage.cache_write


class CacheState(NamedTuple):
    """The stage's earlier prompts that are relevant to a call, at the time that the call was sent."""

    prefix: _Entry | None
    """The longest earlier prompt that this one starts with."""
    sibling: _Entry | None
    """The latest earlier prompt with the same first message."""
    max_prompt_tokens: int
    was_delayed: bool
    """Whether the stage was queued for long enough since `prefix` to explain a miss."""


class PromptCache:
    """The prompts of one stage. A prompt is a list of keys, one for each prefix of its messages."""

    def __init__(self) -> None:
        self._prompts: dict[Hashable, _Entry] = {}
        self._by_first_message: dict[Hashable, _Entry] = {}
        self._first_tokens: dict[Hashable, int] = {}
        self._max_prompt_tokens, self._has_hit = 0, False
        self._min_lifetime_seconds = 0

    def record(
        self, prefixes: Sequence[Hashable], usage: Usage, stage_time: float, age: float, *, is_replay: bool
    ) -> None:
        """Add a prompt whose lifetime began `age` seconds before `stage_time`.

        A slow call does not shorten a lifetime that a concurrent one has renewed. Replayed calls take no
        time, so only their order shows which was the latest.
        """
        entry = _Entry(usage, stage_time - age, active_time.get_time() - age)
        for entries, key in ((self._prompts, prefixes[-1]), (self._by_first_message, prefixes[0])):
            if is_replay or key not in entries or entries[key].stage_time <= entry.stage_time:
                entries[key] = entry
        self._max_prompt_tokens = max(self._max_prompt_tokens, usage.input)
        self._has_hit = self._has_hit or usage.cache_read > 0
        if usage.cache_write_1h:  # A proxy may request the longer lifetime.
            self._min_lifetime_seconds = ONE_HOUR_SECONDS

    def lookup(self, prefixes: Sequence[Hashable], stage_time: float, lifetime_seconds: float) -> CacheState:
        lifetime_seconds = max(lifetime_seconds, self._min_lifetime_seconds)

        def drop_expired(entry: _Entry | None) -> _Entry | None:
            return entry if entry and stage_time - entry.stage_time <= lifetime_seconds else None

        matches = (self._prompts[key] for key in reversed(prefixes) if key in self._prompts)
        prefix = drop_expired(next(matches, None))
        sibling = drop_expired(self._by_first_message.get(prefixes[0]))
        queued_seconds = 0.0
        if prefix:
            queued_seconds = active_time.get_time() - prefix.real_time - (stage_time - prefix.stage_time)
        was_delayed = queued_seconds > (1 if self._has_hit else lifetime_seconds)
        return CacheState(prefix, sibling, self._max_prompt_tokens, was_delayed)

    def simulate_explicit_caching(
        self,
        usage: Usage,
        cache_state: CacheState,
        first_message_key: Hashable,
        first_message_fraction: float,
    ) -> Usage:
        """Return the simulated `usage` for a provider that caches only at breakpoints and reports writes.

        `first_message_fraction` is the fraction of the request's text that is in its first message.
        """
        cached, read = usage.cache_read + usage.cache_write, 0
        if cache_state.prefix:
            read = cache_state.prefix.cached
        elif cache_state.sibling:
            if 0 < usage.cache_read < cached:
                self._first_tokens.setdefault(first_message_key, usage.cache_read)
            estimate = (
                cached
                if cached == cache_state.sibling.cached
                else round(usage.input * first_message_fraction)
            )
            read = self._first_tokens.get(first_message_key, estimate)
        written = cached - min(read, cached)
        written_1h = min(usage.cache_write_1h, written)
        return replace(usage, cache_read=cached - written, cache_write=written, cache_write_1h=written_1h)

    def simulate_automatic_caching(self, usage: Usage, cache_state: CacheState, *, repeated: bool) -> Usage:
        """Return the simulated `usage` for a provider that caches automatically, on a best-effort basis.

        A miss is converted to a hit only if the stage was queued.
        """
        prefix_tokens = (
            cache_state.prefix.usage.input // BLOCK_TOKENS * BLOCK_TOKENS if cache_state.prefix else 0
        )
        read = min(usage.cache_read, cache_state.max_prompt_tokens)
        if repeated:  # The lost attempt has warmed the cache.
            sibling_tokens = cache_state.sibling.usage.cache_read if cache_state.sibling else 0
            read = min(read, prefix_tokens or sibling_tokens)
        if cache_state.was_delayed and not usage.cache_read and prefix_tokens >= MIN_CACHED_TOKENS:
            read = min(prefix_tokens, usage.input - usage.cache_write)
        return replace(usage, cache_read=read)
