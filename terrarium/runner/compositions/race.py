"""`race`: successive halving. After each round, the half with the highest extrapolated scores continues."""

from fractions import Fraction
from math import ceil, inf

from terrarium.budget import Budget
from terrarium.runner.compositions.node import Group, RunContext, Start, gather_all
from terrarium.runner.compositions.trajectory import Trajectory, merge_branches
from terrarium.task.spec import TaskSpec


class Race(Group):
    def compute_min_budgets(self, task: TaskSpec, budget: Budget) -> list[Budget]:
        return [_compute_member_budget(budget, len(self.members))] * len(self.members)

    async def run(self, run: RunContext, start: Start, budget: Budget) -> Trajectory:
        member_budget = _compute_member_budget(budget, len(self.members))
        trajectories = await gather_all(member.run(run, start, member_budget) for member in self.members)
        latest = dict(enumerate(trajectories))
        combined = merge_branches(trajectories, [member_budget] * len(trajectories))
        round_index = 0
        while len(latest) > 1 and combined.stop_reason != "target":
            extendable = [index for index in latest if latest[index].stopped_by_budget]
            ranked = sorted(
                extendable, key=lambda index: _extrapolate_score(latest[index], member_budget), reverse=True
            )
            survivors = sorted(ranked[: ceil(len(latest) / 2)])
            if not survivors:
                break
            member_budget = _compute_member_budget(budget.subtract(combined.spend), len(survivors))
            round_index += 1
            trajectories = await gather_all(
                self.members[index].resume_search(
                    run,
                    latest[index],
                    start.derive_restart(latest[index].best.candidate, round_index),
                    member_budget,
                )
                for index in survivors
            )
            latest = dict(zip(survivors, trajectories, strict=True))
            combined = combined.concatenate(merge_branches(trajectories, [member_budget] * len(trajectories)))
        return combined


def _compute_member_budget(budget: Budget, member_count: int) -> Budget:
    """Divide `budget` equally among the remaining rounds, the last with one member, then among members."""
    round_count = (member_count - 1).bit_length() + 1
    return budget.scale(Fraction(1, round_count * member_count))


def _extrapolate_score(trajectory: Trajectory, budget: Budget) -> float:
    """Return the best score, plus its gain in the second half of `budget` as a linear extrapolation."""
    score = trajectory.best.score
    if score is None:
        return -inf
    first_half = [point for point in trajectory.timeline if budget.compute_used_fraction(point.spend) <= 0.5]
    midpoint_score = first_half[-1].best.score
    recent_gain = 0 if midpoint_score is None else score - midpoint_score
    return score + recent_gain
