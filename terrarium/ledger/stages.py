"""Write a stage's row, and reconstruct its history from the recorded events."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import orjson

from terrarium.budget import Budget, Spend
from terrarium.ledger.progress import Best, StageProgress
from terrarium.ledger.store import Store
from terrarium.task.spec import TaskSpec


@dataclass(frozen=True)
class Stage:
    """A unit of work with its own budget and events: an engine's search, a vote, or a scoring."""

    id: int
    task: TaskSpec
    kind: Literal["search", "vote", "scoring"]
    seed: int
    budget: Budget
    examples: list[str]
    """The ids of the examples on which a candidate must be scored in this stage."""
    start: int | None = None
    scored_by: int | None = None
    earlier: tuple[int, ...] = ()
    """The ids of the stages whose search this one extends, oldest first."""
    run_seed: int | None = None
    source: int | None = None
    """The id of the same search under another budget, whose matching replies and results are reused."""
    key: bytes = b""

    @property
    def lineage(self) -> tuple[int, ...]:
        return (*self.earlier, self.id)

    def to_columns(self) -> dict[str, object]:
        """Return the columns of its row that its key determines."""
        return {
            "task": self.task.name,
            "kind": self.kind,
            "seed": self.seed,
            "start": self.start,
            "scored_by": self.scored_by,
            "run_seed": self.run_seed,
            "extends": self.earlier[-1] if self.earlier else None,
            "budget": orjson.dumps(self.budget.to_public()).decode(),
        }

    def is_charged(self, candidate: int) -> bool:
        return not (self.task.deterministic and candidate == self.start)

    def compute_evaluation_cost(self, candidate: int, progress: StageProgress) -> Spend:
        """Return the charge for one more evaluation. The first of a new candidate counts as a proposal."""
        is_proposal = self.kind == "search" and candidate not in progress.candidates
        return Spend(evals=int(self.is_charged(candidate)), proposals=int(is_proposal))


class StageOutcome(NamedTuple):
    status: str
    stop_reason: str | None
    error: str | None
    seconds: float
    diverged: bool


class Step(NamedTuple):
    number: int
    spend: Spend
    best: Best
    candidate: int | None = None
    """The evaluated candidate, if the step is an evaluation."""
    score: float | None = None
    """The mean score of `candidate` at this step, once it is scored on the full selection set."""


@dataclass(frozen=True)
class StageHistory:
    steps: list[Step]
    """The spend and the best candidate after each step. Step 0 is the initial state."""
    progress: StageProgress


def find_stage_id(store: Store, key: bytes) -> int | None:
    row = store.execute("SELECT id FROM stages WHERE key=?", (key,)).fetchone()
    return row[0] if row else None


def add_stage(store: Store, key: bytes, stage: Stage, engine: str | None) -> int:
    return store.insert("stages", key=key, engine=engine, **stage.to_columns())


def list_finished_searches(store: Store, task: str, seed: int) -> list[tuple[int, bytes, Budget]]:
    """Return the id, key and budget of each finished search with this random seed."""
    sql = "SELECT id, key, budget FROM stages WHERE task=? AND seed=? AND kind='search'"
    rows = store.execute(f"{sql} AND status!='interrupted'", (task, seed))
    return [(id, key, Budget.from_public(orjson.loads(budget))) for id, key, budget in rows]


def read_standalone_search(store: Store, task: TaskSpec, run: int) -> Stage | None:
    """Return the only stage of the finished standalone `run`, or None if it needed no search."""
    sql = "SELECT id, seed, budget, start, scored_by FROM slices JOIN stages ON id = stage WHERE run=?"
    row = store.execute(sql, (run,)).fetchone()
    if not row:
        return None
    id, seed, budget, *origin = row
    return Stage(
        id, task, "search", seed, Budget.from_public(orjson.loads(budget)), task.selection_ids, *origin
    )


def read_start_scoring(store: Store, id: int) -> int:
    return int(store.execute("SELECT scored_by FROM stages WHERE id=?", (id,)).fetchone()[0])


def read_stage_outcome(store: Store, id: int) -> StageOutcome:
    sql = "SELECT status, stop_reason, error, seconds, diverged FROM stages WHERE id=?"
    return StageOutcome._make(store.execute(sql, (id,)).fetchone())


def read_unscored_answer(store: Store, id: int) -> int | None:
    """Return the candidate that the engine returned, if its budget could not finish scoring it."""
    answer: int | None = store.execute("SELECT unscored_answer FROM stages WHERE id=?", (id,)).fetchone()[0]
    return answer


def read_history(store: Store, stage: Stage) -> StageHistory:
    """Compute the spend and the best candidate after each step. Results that exceeded a cap do not count."""
    progress = StageProgress(stage.examples, stage.start, stage.task.low_anchor)
    for source in filter(None, (stage.scored_by, *stage.earlier)):
        sql = f"SELECT candidate, example, {_RESULT} FROM evaluations WHERE stage=? ORDER BY step"
        for result in store.execute(sql, (source,)):
            progress.add_result(*result)
        if source == stage.scored_by:
            progress.start_lowest = progress.lowest
    steps = [Step(0, Spend(), progress.best)]
    for number, seconds, *call, candidate, example, score, counts in store.execute(_EVENTS, (stage.id,)):
        if call[0]:
            progress.charge(Spend.from_call(*call))
        elif candidate:
            progress.charge(stage.compute_evaluation_cost(candidate, progress))
            progress.add_result(candidate, example, score, counts)
        spend = progress.spend._replace(seconds=seconds)
        steps.append(Step(number, spend, progress.best, candidate, progress.means.get(candidate)))
    return StageHistory(steps, progress)


_RESULT = "IIF(state='scored', score, NULL), counts AND state!='void'"
_EVENTS = f"""
SELECT step, seconds, caller, charge, input_tokens + output_tokens, 1, NULL, NULL, NULL, NULL
FROM calls WHERE stage=?1 AND state='done'
UNION ALL SELECT step, seconds, NULL, 0, 0, 0, candidate, example, {_RESULT}
FROM evaluations WHERE stage=?1
UNION ALL SELECT step, seconds, NULL, 0, 0, 0, NULL, NULL, NULL, NULL FROM commands WHERE stage=?1
ORDER BY 1
"""
