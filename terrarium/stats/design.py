"""The design of an `until=decided` sweep: the assignment of runs to blocks, fixed before any is scored."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import MISSING, asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from terrarium._util.formatting import format_count
from terrarium._util.hashing import compute_digest
from terrarium.stats.sign_flip import Array
from terrarium.stats.stopping import Decision, StoppingRule

SUFFICIENT_FAMILY_COUNT = 20
MIN_FAMILIES_FOR_BLOCKS = 8
DEFAULT_SEED_BLOCKS = 12
"""The default maximum number of blocks of seeds, for each 100 points between the bounds of the scores."""

Scores = Mapping[tuple[str, str, int], float]
"""Scores of finished runs on the 0-100 scale, keyed by (task, optimizer, seed)."""


def group_by_family(families: Mapping[str, str | None]) -> dict[str, list[str]]:
    """Group tasks by family. A task whose value in `families` is None forms a group by itself."""
    groups: dict[str, list[str]] = {}
    for task, family in families.items():
        groups.setdefault(family or task, []).append(task)
    return groups


def get_task_unit(related: bool) -> tuple[str, str]:
    return ("task family", "task families") if related else ("task", "tasks")


def combine_bounds(bounds: Iterable[tuple[float, float]]) -> tuple[float, float]:
    """Return the smallest interval that contains all `bounds`."""
    minima, maxima = zip(*bounds, strict=True)
    return float(min(minima)), float(max(maxima))


def has_too_few_families(family_count: int, block: int) -> bool:
    """Return whether blocks must add seeds instead of tasks."""
    return family_count < min(max(2 * block, MIN_FAMILIES_FOR_BLOCKS), SUFFICIENT_FAMILY_COUNT)


@dataclass(frozen=True)
class SequentialDesign:
    """The observations and blocks of a group-sequential test. The ledger stores these fields by name.

    An observation is the mean score of one task family: over all seeds, or at one seed if `of_seeds` is set.
    """

    optimizers: list[str]
    families: list[list[str]]
    """The tasks of each family, in the order in which they run."""
    seeds: int
    block: int
    margin: float
    of_seeds: bool
    bounds: list[float] | None = None
    """The minimum and maximum possible score. A design of 0.2.0 has none, and uses that release's tests."""
    challenger: str | None = None
    attempt: int = 1
    """The challenger's ordinal among those that were tested in the same directory."""
    challenger_version: str = ""
    development_tasks: list[str] | None = None
    """The tasks that may have influenced the challenger. They are in `families` only if too few are left."""
    first_seed: int = 0

    @classmethod
    def from_tasks(
        cls,
        optimizers: Iterable[str],
        tasks: Mapping[str, str | None],
        seeds: int,
        block: int,
        margin: float,
        bounds: tuple[float, float] = (0, 100),
        salt: str = "",
    ) -> "SequentialDesign":
        """Build the design for `tasks`, which maps each task to its family. `salt` changes their order.

        With too few families, blocks add seeds instead of tasks, and `seeds` is the maximum seed count.
        """
        groups = group_by_family(tasks)
        # Order by hash, so that neither the order of `tasks` nor a second launch can change the order.
        names = sorted(groups, key=lambda name: compute_digest(salt + name))
        families = [sorted(groups[name]) for name in names]
        of_seeds = has_too_few_families(len(families), block)
        if of_seeds and seeds == 1:
            block_count = math.ceil(DEFAULT_SEED_BLOCKS * (bounds[1] - bounds[0]) / 100)
            seeds = block_count * math.ceil(block / len(families))
        return cls(sorted(optimizers), families, seeds, block, float(margin), of_seeds, list(bounds))

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that differ from their defaults, so that older records compare equal."""
        defaults = {field.name: field.default for field in fields(self)}
        return {name: value for name, value in asdict(self).items() if defaults.get(name, MISSING) != value}

    @property
    def seed_range(self) -> range:
        return range(self.first_seed, self.first_seed + self.seeds)

    @property
    def reuses_development_tasks(self) -> bool:
        return not self.tasks.isdisjoint(self.development_tasks or ())

    @cached_property
    def tasks(self) -> set[str]:
        return {task for family in self.families for task in family}

    def has_proper_subset(self, optimizers: Collection[str], tasks: Collection[str]) -> bool:
        """Return whether `optimizers` x `tasks` is a proper subset of the design's grid."""
        is_subset = {*optimizers} <= {*self.optimizers} and {*tasks} <= self.tasks
        return is_subset and len(optimizers) * len(tasks) < len(self.optimizers) * len(self.tasks)

    @cached_property
    def observations(self) -> list[list[tuple[str, int]]]:
        """The tasks and seeds of each observation, in order."""
        seeds = self.seed_range
        if self.of_seeds:
            return [[(task, seed) for task in tasks] for seed in seeds for tasks in self.families]
        return [[(task, seed) for task in tasks for seed in seeds] for tasks in self.families]

    @cached_property
    def rule(self) -> StoppingRule:
        """The stopping rule. With `of_seeds`, blocks cover all families. The last block has the remainder."""
        size, total = self.block, len(self.observations)
        if self.of_seeds:
            size = math.ceil(size / len(self.families)) * len(self.families)
        low, high = self.bounds or (0, 100)
        return StoppingRule(
            len(self.optimizers),
            (*range(size, total - size + 1, size), total),
            self.margin,
            (low, high),
            fixed_tasks=len(self.families) if self.of_seeds else 0,
            challenger=self.optimizers.index(self.challenger) if self.challenger else None,
            attempt=self.attempt,
            legacy=self.bounds is None,
        )

    def build_score_matrix(self, scores: Scores) -> Array:
        """Return the optimizers x observations matrix, with NaN where an observation has a missing run."""
        return np.array(
            [
                [
                    math.fsum(scores.get((task, name, seed), math.nan) for task, seed in cells) / len(cells)
                    for cells in self.observations
                ]
                for name in self.optimizers
            ]
        )

    def compute_state(self, scores: Scores) -> "SequentialState":
        table = self.build_score_matrix(scores)
        decision = self.rule.decide(table)
        if self.challenger:
            # Stored runs of a beaten rival cost nothing, so they are reported as far as the challenger ran.
            stored_blocks = np.minimum(self.rule.count_complete_blocks(table), max(decision.blocks))
            decision = replace(decision, blocks=tuple(stored_blocks.tolist()))
        return SequentialState(self, table, decision)

    def compute_dependent_state(self, scores: Scores, decision: Decision) -> "SequentialState":
        """Rank a smaller budget's `scores` on the blocks that `decision` analyzed, without testing."""
        table, ends = self.build_score_matrix(scores), np.array(self.rule.ends)
        complete_blocks = self.rule.count_complete_blocks(table)
        blocks = np.minimum(complete_blocks, decision.blocks)
        if not blocks.all():
            return SequentialState(self, table, self.rule.decide(np.full_like(table, np.nan)))
        candidate_leaders = np.flatnonzero(blocks == blocks.max())
        totals = table[candidate_leaders, : ends[blocks.max() - 1]].sum(axis=1).round(9)
        leader, *rivals = candidate_leaders[np.argsort(-totals, kind="stable")].tolist()
        running = decision.conclusion == "running" or (complete_blocks < decision.blocks).any()
        state = Decision("running" if running else "undecided", tuple(blocks.tolist()), leader, tuple(rivals))
        return SequentialState(self, table, state)

    def count_units(self, blocks: int) -> int:
        """Return the number of tasks (or seeds, with `of_seeds`) in the first `blocks` blocks."""
        size = (0, *self.rule.ends)[blocks]
        return size // len(self.families) if self.of_seeds else size

    @property
    def unit(self) -> tuple[str, str]:
        """The singular and plural noun for the unit that blocks add."""
        if self.of_seeds:
            return "seed", "seeds"
        return get_task_unit(any(len(tasks) > 1 for tasks in self.families))

    def describe(self, blocks: int) -> str:
        return format_count(self.count_units(blocks), *self.unit)


@dataclass(frozen=True)
class SequentialState:
    """The stopping rule's decision on the finished runs, with optimizer names in place of indices."""

    design: SequentialDesign
    scores: Array
    decision: Decision

    @property
    def running(self) -> bool:
        return self.decision.conclusion == "running"

    @property
    def leader(self) -> str | None:
        return None if self.decision.leader is None else self.design.optimizers[self.decision.leader]

    @property
    def unbeaten(self) -> list[str]:
        return [self.design.optimizers[index] for index in self.decision.unbeaten]

    @property
    def contenders(self) -> list[str]:
        return [*filter(None, [self.leader]), *self.unbeaten]

    @property
    def blocks(self) -> dict[str, int]:
        return dict(zip(self.design.optimizers, self.decision.blocks, strict=True))

    @property
    def stopped_early(self) -> list[str]:
        """The eliminated optimizers: those that are not contenders and ran fewer blocks than the maximum."""
        max_blocks = max(self.decision.blocks) + (self.running and not self.design.challenger)
        return [
            name
            for name, blocks in self.blocks.items()
            if blocks < max_blocks and name not in self.contenders
        ]

    def is_supported_today(self, bounds: tuple[float, float]) -> bool:
        """Return whether the current tests confirm the claim of a design of 0.2.0, for scores in `bounds`."""
        return replace(self.design, bounds=list(bounds)).rule.supports_claim(self.scores, self.decision)

    @cached_property
    def runs(self) -> list[tuple[str, str, int]]:
        """All runs that the rule has requested, finished or not, grouped by task and seed."""
        decision = self.decision
        return self._list_runs(
            [blocks + (index in decision.waiting) for index, blocks in enumerate(decision.blocks)]
        )

    @cached_property
    def analyzed_runs(self) -> list[tuple[str, str, int]]:
        """The runs on which the decision is based."""
        return self._list_runs(self.decision.blocks)

    def _list_runs(self, blocks: Iterable[int]) -> list[tuple[str, str, int]]:
        design = self.design
        observation_counts = [(0, *design.rule.ends)[block_count] for block_count in blocks]
        return [
            (task, name, seed)
            for index, cells in enumerate(design.observations[: max(observation_counts)])
            for task, seed in cells
            for name, end in zip(design.optimizers, observation_counts, strict=True)
            if index < end
        ]
