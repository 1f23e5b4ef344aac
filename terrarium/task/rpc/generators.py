"""Keep the global generators of `random` and `numpy.random` in step across the two sandboxes.

In one process, the candidate continues the sequence that the evaluator has seeded. So the evaluator sends its
state whenever that has changed. The candidate reports only its last integer seed and the number of words that
it has drawn since: with a whole state, it could dictate the evaluator's next draws.
"""

import ctypes
import random
import sys
from collections.abc import Callable
from typing import Any

VARIABLE = "TERRARIUM_SHARES_GENERATORS"
"""The environment variable that enables this in the evaluator's sandbox."""
MODULES = ("random", "numpy.random")
BLOCK_WORDS = 624  # Both generators are MT19937.
MAX_BLOCKS = 20_000
MAX_GAUSSIAN = 10

State = tuple[tuple[int, ...], float | None]
"""The words of the state followed by the index into them, and the cached normal variate."""


class Generator:
    """The global generator of one of `MODULES`."""

    def __init__(self, name: str) -> None:
        self.module: Any = sys.modules[name]
        if self.module is random:
            address = id(self.module._inst) + object.__basicsize__
        else:
            address = self.module.mtrand._rand._bit_generator.ctypes.state_address
        # Comparing the state's memory is a hundred times faster than `get_state`, and precedes every call.
        self._memory = (ctypes.c_char * (4 * (BLOCK_WORDS + 1))).from_address(address)
        self._snapshot = b""
        self.base_state: State | None = None
        """In the candidate's sandbox: the state from which its draws are counted."""
        self.last_seed: int | None = None

    def consume_change(self) -> bool:
        """Return whether the state has changed since the last call."""
        previous, self._snapshot = self._snapshot, self._memory.raw
        return previous != self._snapshot

    def get_state(self) -> State:
        if self.module is random:
            return random.getstate()[1:]
        _, words, index, has_gaussian, gaussian = self.module.get_state()
        return (*words.tolist(), index), gaussian if has_gaussian else None

    def set_state(self, state: State) -> None:
        words, gaussian = state
        if self.module is random:
            random.setstate((3, tuple(words), gaussian))
        else:
            self.module.set_state(("MT19937", words[:-1], words[-1], gaussian is not None, gaussian or 0.0))
        self.consume_change()


_generators: dict[str, Generator] = {}


def _get_generator(name: str) -> Generator:
    if name not in _generators:
        _generators[name] = Generator(name)
    return _generators[name]


def _clone_generator(state: State) -> random.Random:
    clone = random.Random(0)
    clone.setstate((3, tuple(state[0]), None))
    return clone


def collect_states() -> dict[str, State]:
    """In the evaluator: return the state of each generator that has changed since the last message."""
    names = [name for name in MODULES if name in sys.modules and _get_generator(name).consume_change()]
    return {name: _generators[name].get_state() for name in names}


def apply_draws(draws: dict[str, Any]) -> None:
    """In the evaluator: repeat the untrusted `draws` that `collect_draws` returned."""
    for name in draws.keys() & _generators.keys():
        seed, word_count, gaussian = draws[name]
        generator = _generators[name]
        if seed is not None:
            generator.module.seed(int(seed))
        clone = _clone_generator(generator.get_state())
        clone.getrandbits(32 * min(int(word_count), BLOCK_WORDS * MAX_BLOCKS))
        is_plausible = isinstance(gaussian, float) and abs(gaussian) < MAX_GAUSSIAN
        generator.set_state((clone.getstate()[1], gaussian if is_plausible else None))


def apply_states(states: dict[str, State]) -> None:
    """In the candidate: adopt the `states` that `collect_states` returned."""
    for name, state in states.items():
        if name not in _generators:
            __import__(name)
            generator = _get_generator(name)
            generator.module.seed = _wrap_seed_function(generator, generator.module.seed)
        generator = _generators[name]
        generator.set_state(state)
        generator.base_state, generator.last_seed = state, None


def _wrap_seed_function(generator: Generator, seed_function: Callable[..., None]) -> Callable[..., None]:
    def record_seed(*arguments: Any, **keywords: Any) -> None:
        seed_function(*arguments, **keywords)
        seed = next(iter([*arguments, *keywords.values()]), None)
        is_integer = hasattr(seed, "__index__") and not hasattr(seed, "__len__")
        generator.last_seed = int(seed or 0) if is_integer else None
        generator.base_state = generator.get_state() if is_integer else None

    return record_seed


def collect_draws() -> dict[str, Any]:
    """In the candidate: return [seed or None, word count, cached normal variate] for each used generator."""
    draws = {}
    for name, generator in _generators.items():
        if generator.base_state and (generator.consume_change() or generator.last_seed is not None):
            state = generator.get_state()
            word_count = _count_words(generator.base_state, state)
            if word_count is not None:
                draws[name] = [generator.last_seed, word_count, state[1]]
            generator.base_state = None if word_count is None else state
            generator.last_seed = None
    return draws


def _count_words(start: State, end: State) -> int | None:
    """Return the number of 32-bit draws from `start` to `end`, or None if it exceeds `MAX_BLOCKS` blocks."""
    clone = _clone_generator(start)
    for block_count in range(MAX_BLOCKS):
        if clone.getstate()[1][:8] == tuple(end[0][:8]):
            return max(0, block_count * BLOCK_WORDS + end[0][-1] - start[0][-1])
        clone.getrandbits(32 * BLOCK_WORDS)
    return None
