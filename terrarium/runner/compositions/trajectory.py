"""The spend and the best candidate over a part of a run, and operations that combine such parts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from terrarium.budget import UNITS, Budget, Spend
from terrarium.ledger.progress import Best
from terrarium.ledger.stages import Stage, Step


class Point(NamedTuple):
    spend: Spend
    best: Best
    engine: str | None = None
    """The engine that proposed `best`, or None if `best` is the starting candidate."""


@dataclass(frozen=True)
class Slice:
    """The steps of one stage that a run is charged for."""

    stage: Stage
    engine: str | None
    steps: list[Step]
    """`steps[0]` is the initial state, and is not charged."""
    stop_reason: str
    error: str | None = None
    """Set if its engine crashed or hung."""
    diverged: bool = False

    @property
    def spend(self) -> Spend:
        return self.steps[-1].spend.subtract(self.steps[0].spend)


class Handoff(NamedTuple):
    kind: str
    timeline_index: int
    """The index in `Trajectory.timeline` at which the handoff occurs."""
    source_point: Point
    to_engine: str
    stage: int
    final: Best
    first_gain: Spend | None


@dataclass(frozen=True)
class Trajectory:
    """The spend and the best candidate of a part of a run, step by step."""

    timeline: list[Point]
    """The spend and the answer at the start and after every step."""
    stop_reason: str
    slices: list[Slice] = field(default_factory=list)
    handoffs: list[Handoff] = field(default_factory=list)
    branches: list["Trajectory"] = field(default_factory=list)
    """The trajectories of its members, if it is a composition."""

    @classmethod
    def from_slice(cls, stage_slice: Slice) -> "Trajectory":
        first, start = stage_slice.steps[0].spend, stage_slice.stage.start
        timeline = [
            Point(
                step.spend.subtract(first),
                step.best,
                None if step.best.candidate == start else stage_slice.engine,
            )
            for step in stage_slice.steps
        ]
        return cls(timeline, stage_slice.stop_reason, [stage_slice])

    @property
    def best(self) -> Best:
        return self.timeline[-1].best

    @property
    def spend(self) -> Spend:
        return self.timeline[-1].spend

    @property
    def failure(self) -> Slice | None:
        return next((stage_slice for stage_slice in self.slices if stage_slice.error), None)

    @property
    def stopped_by_budget(self) -> bool:
        """Whether `stop_reason` is a budget cap, so that a larger budget would continue the search."""
        return self.stop_reason in UNITS

    def find_first_gain(self) -> Spend | None:
        start = self.timeline[0].best
        gains = (point for point in self.timeline if point.best.candidate != start.candidate)
        return next((point.spend for point in gains if point.best.rank > start.rank), None)

    def concatenate(self, later: "Trajectory") -> "Trajectory":
        """Append `later`, with its spend offset by this trajectory's total."""
        last, offset = self.timeline[-1], len(self.timeline) - 1

        def shift_point(point: Point) -> Point:
            # On a noisy task the same candidate has a new score in each stage, which is no gain.
            gained = point.best.rank > last.best.rank and point.best.candidate != last.best.candidate
            return (point if gained else last)._replace(spend=last.spend.add(point.spend))

        shifted_handoffs = [
            handoff._replace(timeline_index=handoff.timeline_index + offset) for handoff in later.handoffs
        ]
        return Trajectory(
            [*self.timeline, *map(shift_point, later.timeline[1:])],
            later.stop_reason,
            [*self.slices, *later.slices],
            [*self.handoffs, *shifted_handoffs],
        )

    def append_handoff(self, later: "Trajectory", kind: str, to_engine: str) -> "Trajectory":
        """Like `concatenate`, and record a handoff of this trajectory's best candidate to `to_engine`."""
        if not later.slices:
            return self.concatenate(later)
        source_point = self.timeline[-1]._replace(best=later.timeline[0].best)
        stage, timeline_index = later.slices[0].stage.id, len(self.timeline) - 1
        handoff = Handoff(
            kind, timeline_index, source_point, to_engine, stage, later.best, later.find_first_gain()
        )
        return replace(self, handoffs=[*self.handoffs, handoff]).concatenate(later)


def merge_branches(branches: Sequence[Trajectory], budgets: Sequence[Budget]) -> Trajectory:
    """Merge `branches` in the order of the fraction of their `budgets` used, and sum their spend.

    The wall-clock order depends on the machine's load, so a curve based on it would not be reproducible.
    """
    order = sorted(
        (budget.compute_used_fraction(point.spend), index, branch_index)
        for branch_index, (branch, budget) in enumerate(zip(branches, budgets, strict=True))
        for index, point in enumerate(branch.timeline[1:], 1)
    )
    current_points = [branch.timeline[0] for branch in branches]

    def find_leader() -> int:
        return max(
            range(len(current_points)), key=lambda branch_index: current_points[branch_index].best.rank
        )

    timeline, merged_indices = [current_points[find_leader()]], [[0] for _ in branches]
    for _, _, branch_index in order:
        point = branches[branch_index].timeline[len(merged_indices[branch_index])]
        spend = timeline[-1].spend.add(point.spend.subtract(current_points[branch_index].spend))
        current_points[branch_index] = point
        merged_indices[branch_index].append(len(timeline))
        timeline.append(current_points[find_leader()]._replace(spend=spend))
    return Trajectory(
        timeline,
        branches[find_leader()].stop_reason,
        [stage_slice for branch in branches for stage_slice in branch.slices],
        [
            handoff._replace(timeline_index=merged_indices[branch_index][handoff.timeline_index])
            for branch_index, branch in enumerate(branches)
            for handoff in branch.handoffs
        ],
        list(branches),
    )
