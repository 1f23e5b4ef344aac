"""Run members concurrently from one start, and select the result by score or by vote."""

from dataclasses import replace
from fractions import Fraction
from typing import Annotated

from pydantic import Field

from terrarium.budget import Budget, Spend
from terrarium.runner.compositions.node import Group, RunContext, Start, divide_budget, gather_all
from terrarium.runner.compositions.trajectory import Trajectory, merge_branches
from terrarium.task.spec import TaskSpec


class Parallel(Group):
    """`parallel` and `best_of`: the answer is the branch with the best selection score."""

    async def run(self, run: RunContext, start: Start, budget: Budget) -> Trajectory:
        member_budgets = self.compute_min_budgets(run.task, budget)
        searches = (
            member.run(run, start, member_budget)
            for member, member_budget in zip(self.members, member_budgets, strict=True)
        )
        return merge_branches(await gather_all(searches), member_budgets)


class Vote(Parallel):
    """Rescore every branch's best equally often, since the maximum of more noisy scores is more biased."""

    rounds: Annotated[int, Field(ge=1, le=1000)] = 1
    vote_share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """The fraction of time reserved for the vote; also of USD and tokens if the evaluator calls the model."""

    def compute_min_budgets(self, task: TaskSpec, budget: Budget) -> list[Budget]:
        member_reserve = budget.scale(Fraction(str(self.vote_share)) / len(self.members))
        picousd, tokens = (member_reserve.picousd, member_reserve.tokens) if task.uses_model else (0, 0)
        evals = self._count_rounds(task) * len(task.selection_ids)
        reserved = Spend(picousd or 0, tokens or 0, evals, member_reserve.seconds or 0)
        return divide_budget(budget, self.members, reserved)

    async def run(self, run: RunContext, start: Start, budget: Budget) -> Trajectory:
        searched = await super().run(run, start, budget)
        final_points = [branch.timeline[-1] for branch in searched.branches if branch.best.score is not None]
        # Sorted, so that the higher selection score breaks a tie in the vote.
        final_points.sort(key=lambda point: -point.best.rank)
        candidates = (point.best.candidate for point in final_points if point.best.candidate)
        finalists = list(dict.fromkeys(candidates))
        if len(finalists) < 2:
            return searched
        remaining_budget = budget.subtract(searched.spend)
        cost, means = await run.run_vote(finalists, self._count_rounds(run.task), remaining_budget)
        voted = searched.concatenate(cost)
        winner = max(final_points, key=lambda point: means.get(point.best.candidate or 0, -float("inf")))
        timeline = [*voted.timeline, winner._replace(spend=voted.spend)]
        return replace(voted, timeline=timeline, stop_reason=searched.stop_reason, branches=searched.branches)

    def _count_rounds(self, task: TaskSpec) -> int:
        return 1 if task.deterministic else self.rounds
