"""`sequential`: run the members in order, each from the best candidate of the previous ones."""

from dataclasses import replace

from terrarium.budget import Budget
from terrarium.runner.compositions.node import Group, RunContext, Start, divide_budget
from terrarium.runner.compositions.summary import summarize_trajectory
from terrarium.runner.compositions.trajectory import Trajectory


class Sequential(Group):
    summary: bool = False
    """Whether a handoff includes a summary of the earlier candidates."""

    async def run(self, run: RunContext, start: Start, budget: Budget) -> Trajectory:
        combined = await self.members[0].run(run, start, divide_budget(budget, self.members)[0])
        branches = [combined]
        handoff_kind = "omni" if self.kind == "omni" else "composition"
        for index, member in enumerate(self.members[1:], 1):
            member_budget = divide_budget(budget.subtract(combined.spend), self.members[index:])[0]
            summary = summarize_trajectory(run, combined) if self.summary else start.summary
            member_start = Start(combined.best.candidate, summary, start.path)
            branch = await member.run(run, member_start, member_budget)
            branches.append(branch)
            combined = combined.append_handoff(branch, handoff_kind, member.label)
        return replace(combined, branches=branches)
