"""Summarize the candidates of earlier stages for the next one, from the ledger and without a model call."""

from difflib import unified_diff

from terrarium.contract import Candidate
from terrarium.runner.compositions.node import RunContext
from terrarium.runner.compositions.trajectory import Trajectory
from terrarium.task.result import truncate_middle

MAX_CANDIDATES, DIFF_BYTES = 5, 600


def summarize_trajectory(run: RunContext, trajectory: Trajectory) -> str:
    scores = {
        step.candidate: step.score
        for part in trajectory.slices
        for step in part.steps[1:]
        if step.candidate and step.score is not None and step.candidate != trajectory.best.candidate
    }
    if not scores or not trajectory.best.candidate:
        return ""
    best = _split_lines(run.read_candidate(trajectory.best.candidate))
    paragraphs = [
        f"Earlier searches scored {len(scores)} other candidates, and none beat the current one "
        f"({trajectory.best.rank:.6g}). The best of them, as changes to it:"
    ]
    for candidate in sorted(scores, key=scores.__getitem__, reverse=True)[:MAX_CANDIDATES]:
        diff = list(unified_diff(best, _split_lines(run.read_candidate(candidate)), n=0, lineterm=""))[2:]
        paragraphs.append(f"Score {scores[candidate]:.6g}:\n" + truncate_middle("\n".join(diff), DIFF_BYTES))
    return "\n\n".join(paragraphs)


def _split_lines(candidate: Candidate) -> list[str]:
    if isinstance(candidate, str):
        return candidate.splitlines()
    return "\n".join(f"[{name}]\n{text}" for name, text in sorted(candidate.items())).splitlines()
