"""The result of one run, extended with the fields of gepa's `GEPAResult`."""

from dataclasses import dataclass, field
from typing import Any

from terrarium._util.scores import failure_score
from terrarium.contract import Result
from terrarium.ledger.events import read_example_scores, read_parents
from terrarium.runner.compositions.trajectory import Trajectory
from terrarium.runner.execution.run import Run

TEXT_CANDIDATE_KEY = "current_candidate"
"""The part name under which gepa lists a candidate that is a single string."""


@dataclass(frozen=True, repr=False)
class SearchResult(Result):
    """Each list has an entry for the seed, and one per candidate scored on the full selection set."""

    candidates: list[dict[str, str]] = field(default_factory=list)
    best_idx: int | None = None
    val_aggregate_scores: list[float] = field(default_factory=list)
    val_subscores: list[dict[int, float]] = field(default_factory=list)
    """Each candidate's scores, by the example's index in the selection set."""
    parents: list[list[int | None]] = field(default_factory=list)
    discovery_eval_counts: list[int] = field(default_factory=list)

    @property
    def num_candidates(self) -> int:
        return len(self.candidates)

    @property
    def total_metric_calls(self) -> int:
        return self.total_evals

    @property
    def run_dir(self) -> str | None:
        return self.metadata.get("folder")

    @property
    def per_val_instance_best_candidates(self) -> dict[int, set[int]]:
        rows = self.val_subscores
        positions = sorted({position for row in rows for position in row})
        best = {position: max(row[position] for row in rows if position in row) for position in positions}
        return {
            position: {index for index, row in enumerate(rows) if row.get(position) == best[position]}
            for position in positions
        }

    def to_dict(self) -> dict[str, Any]:
        """Return a JSON-serializable dict in the format that gepa's `GEPAResult.from_dict` reads."""
        names = "candidates best_idx val_aggregate_scores val_subscores parents discovery_eval_counts "
        names += "total_metric_calls run_dir"
        fronts = self.per_val_instance_best_candidates
        return {name: getattr(self, name) for name in names.split()} | {
            "per_val_instance_best_candidates": {
                position: sorted(front) for position, front in fronts.items()
            },
            "_str_candidate_key": TEXT_CANDIDATE_KEY if isinstance(self.best_candidate, str) else None,
            "validation_schema_version": 2,
        }


def collect_candidate_pool(run: Run, trajectory: Trajectory) -> dict[str, Any]:
    """Return the fields that `SearchResult` adds to `Result`."""
    start, best, spent = trajectory.timeline[0].best, trajectory.best, 0
    scores = {start.candidate: start.score} if start.candidate else {}
    discovery_evals = dict.fromkeys(scores, 0)
    for part in trajectory.slices:
        for step in part.steps[1:]:
            if step.candidate and step.score is not None:
                scores[step.candidate] = step.score
                discovery_evals.setdefault(
                    step.candidate, spent + step.spend.evals - part.steps[0].spend.evals
                )
        spent += part.spend.evals
    if best.candidate:
        scores[best.candidate] = best.score
    stages = {id for part in trajectory.slices for id in (*part.stage.lineage, part.stage.scored_by) if id}
    store, index = run.stages.store, {id: position for position, id in enumerate(scores)}
    parents, by_example = read_parents(store, stages), read_example_scores(store, stages)
    examples = list(enumerate(run.task.selection_ids))
    return {
        "candidates": [
            candidate if isinstance(candidate, dict) else {TEXT_CANDIDATE_KEY: candidate}
            for candidate in map(run.read_candidate, scores)
        ],
        "best_idx": index[best.candidate] if best.candidate else None,
        "val_aggregate_scores": [
            failure_score(None) if score is None else score for score in scores.values()
        ],
        "val_subscores": [
            {position: by_example[id][name] for position, name in examples if name in by_example[id]}
            for id in index
        ],
        "parents": [
            [index[parent] for parent in parents[id] if index.get(parent, position) < position] or [None]
            for id, position in index.items()
        ],
        "discovery_eval_counts": [discovery_evals.get(id, spent) for id in index],
    }
