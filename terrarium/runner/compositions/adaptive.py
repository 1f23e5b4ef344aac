"""`adaptive_sequential`: run the budget in slices, and switch to the next member on a plateau."""

from fractions import Fraction
from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from terrarium.budget import Budget
from terrarium.runner.compositions.node import Group, RunContext, Start
from terrarium.runner.compositions.summary import summarize_trajectory
from terrarium.runner.compositions.trajectory import Trajectory
from terrarium.task.spec import TaskSpec


class AdaptiveSequential(Group):
    slice_count: Annotated[int, Field(ge=1, le=1000, alias="slices")] = 8
    patience: PositiveInt = 1
    """The number of consecutive slices without a gain that triggers a switch."""
    min_gain: NonNegativeFloat = 0
    """The minimum score increase, in the task's units, for which a slice counts as a gain."""
    cycle: bool = True
    max_switches: NonNegativeInt | None = None
    summary: bool = False

    def compute_min_budgets(self, task: TaskSpec, budget: Budget) -> list[Budget]:
        return [budget.scale(Fraction(1, self.slice_count))] * len(self.members)

    async def run(self, run: RunContext, start: Start, budget: Budget) -> Trajectory:
        first_budget = self.compute_min_budgets(run.task, budget)[0]
        combined = latest = await self.members[0].run(run, start, first_budget)
        previous_best = combined.timeline[0].best
        switch_count = plateau_length = 0
        for slice_index in range(1, self.slice_count):
            if latest.stop_reason == "target":
                break
            gain = combined.best.rank - previous_best.rank  # NaN until a candidate has a valid score.
            has_gain = gain > 0 and gain >= self.min_gain
            plateau_length = 0 if has_gain else plateau_length + 1
            previous_best = combined.best
            remaining_slices = self.slice_count - slice_index
            slice_budget = budget.subtract(combined.spend).scale(Fraction(1, remaining_slices))
            restart = start.derive_restart(combined.best.candidate, slice_index)
            should_switch = plateau_length >= self.patience or not latest.stopped_by_budget
            if should_switch and self._can_switch(switch_count):
                switch_count += 1
                plateau_length = 0
                member = self.members[switch_count % len(self.members)]
                summary = summarize_trajectory(run, combined) if self.summary else start.summary
                latest = await member.run(run, restart._replace(summary=summary), slice_budget)
                combined = combined.append_handoff(latest, "composition", member.label)
            else:
                member = self.members[switch_count % len(self.members)]
                latest = await member.resume_search(run, latest, restart, slice_budget)
                combined = combined.concatenate(latest)
        return combined

    def _can_switch(self, switch_count: int) -> bool:
        has_next = self.cycle or switch_count + 1 < len(self.members)
        return has_next and (self.max_switches is None or switch_count < self.max_switches)
