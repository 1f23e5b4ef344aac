"""Meta-Harness: the engine controls the loop. In each round a new agent reads the history and proposes."""

import json
from dataclasses import dataclass, field
from itertools import count

from terrarium import (
    AgentName,
    EngineConfig,
    History,
    Server,
    Task,
    ToolError,
    Workspace,
    agent_class,
    register_engine,
)

REPORT_LINES = 30
INSTRUCTIONS = """\
You are one round of a longer search. Study the history to see what worked, what failed and why, and what is \
untried. Then hand in up to {k} new candidates, each testing a different idea and built on any attempt you \
like. The next round sees their scores."""
PROTOCOL = """\
# How to run a round

You design {k} candidates, and they are scored for the next round. Do every step, however good the best \
attempt looks. The budget is not your concern.

1. Report. rounds.jsonl lists the candidates of earlier rounds. For each round there that lacks \
reports/ROUND.md, call `report`: what was changed, what gained or lost and why, and what to learn from it.
2. Diagnose. Read the reports, and the candidate and feedback of both strong and weak attempts in history/. \
leaders.jsonl names the attempt that leads on each example. Where the leaders differ, consider merging them.
3. Plan. Write one hypothesis for each candidate, which its score could refute. Give each its own mechanism. \
Have some refine what works, and some explore. If three rounds in a row varied one aspect, turn to another.
4. Prototype. Build the core of each idea in scratch/, in two or three versions. Run them if they are \
code, and otherwise criticize them. Keep the best version, and delete the scratch files.
5. Implement. `restore` a strong attempt, and edit the mechanism into it.
6. Criticize. Read the candidate again beside its parent. If all that differs is parameters, such as \
constants, thresholds or counts, it is not a candidate: rework it until the algorithm, structure, control \
flow or representation is new. Ideas from other attempts or from the literature are welcome.
7. `submit` it, and return to step 4 for the next.

A candidate must work on unseen inputs. It may hold general rules, but no example's id or answer, and no \
special case for an example.
"""


@dataclass
class Options:
    agent: AgentName = "builtin"
    k: int = field(default=3, metadata={"ge": 1})
    """The maximum number of candidates that one agent submits."""
    minibatch: int = field(default=3, metadata={"ge": 1})
    """Training examples to draw feedback from, on a task with a validation set."""


class MetaHarness:
    name = "meta_harness"
    ignores_cap = True
    uses_shell = True

    def __init__(self, config: EngineConfig) -> None:
        self.seed = config.seed
        self.options = config.options(Options)
        self.agent = agent_class(self.options.agent)
        self.speaks = self.agent.speaks
        self.proposals: list[dict[str, object]] = []
        self.documents = {"protocol.md": PROTOCOL.format(k=self.options.k)}

    def run(self, task: Task, server: Server) -> None:
        history = History(task, server, self.seed, self.options.minibatch)
        history.start()
        for number in count(1):
            self.documents["rounds.jsonl"] = "\n".join(map(to_json_line, self.proposals))
            self.documents["leaders.jsonl"] = "\n".join(
                to_json_line({"on": example, "attempt": attempt.number, "score": score})
                for example, (score, attempt) in history.leaders.items()
            )
            self.run_round(history, number)

    def run_round(self, history: History, number: int) -> None:
        best = history.best
        if best and not best.feedback:
            history.study(best)
        # The agent reads a snapshot, so it does not see the scores of this round's candidates.
        start = best.candidate if best else history.task.seed_candidate
        workspace = Workspace(history.snapshot(), start, self.documents)
        best_score, remaining_count = best.score if best else None, self.options.k

        def report(round: int, text: str) -> str:
            """Save the report on an earlier round, for all later ones."""
            if round not in range(1, number) or len(text.splitlines()) > REPORT_LINES:
                raise ToolError(f"a report is on a round before {number}, in at most {REPORT_LINES} lines")
            self.documents[f"reports/{round}.md"] = text
            return f"Saved reports/{round}.md."

        def submit(hypothesis: str = "", mechanisms: str = "", explores: bool = False) -> str:
            """Hand in the candidate, with the claim that it tests and a few words for its mechanisms."""
            nonlocal remaining_count
            if not remaining_count:
                raise ToolError("this round is full")
            candidate, parent = workspace.hand_in()
            if history.task.deterministic and history.find(candidate):
                return "That candidate has been scored before. Change it first."
            remaining_count -= 1
            attempt = history.evaluate(candidate, [parent], hypothesis)
            history.study(attempt)
            gain = None if attempt.score is None or best_score is None else attempt.score - best_score
            self.proposals.append(
                {"round": number, "attempt": attempt.number, "score": attempt.score, "gain_on_best": gain}
                | {"hypothesis": hypothesis, "mechanisms": mechanisms, "explores": explores}
            )
            return f"Handed in. You may hand in {remaining_count} more."

        agent = self.agent(workspace, INSTRUCTIONS.format(k=remaining_count), submit, tools=[report])
        agent.work(until=lambda: not remaining_count)


def to_json_line(row: dict[str, object]) -> str:
    return json.dumps(row, ensure_ascii=False)


register_engine("meta_harness", MetaHarness)
