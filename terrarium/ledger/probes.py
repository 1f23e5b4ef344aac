"""Select recorded evaluations that can be repeated, at no cost, to detect a change of their task."""

from typing import NamedTuple

import orjson

from terrarium.contract import Candidate
from terrarium.ledger.runs import Database
from terrarium.task.result import EvalResult

MAX_EXAMPLES = 16
MAX_SECONDS = 10
"""The recorded duration after which a probe takes no further example."""


class Probe(NamedTuple):
    candidate: Candidate
    results: dict[str, EvalResult]
    """The recorded result on each example."""
    seconds: float
    """The recorded duration of those evaluations."""


def read_probe(db: Database, task: str) -> Probe | None:
    """Return a candidate whose evaluations on the current version of `task` were free, if there is one."""
    row = db.execute(_CANDIDATE, (task,)).fetchone()
    if not row:
        return None
    results: dict[str, EvalResult] = {}
    seconds = 0
    for example, score, info, duration in db.execute(_RESULTS, (task, row[0])).fetchall():
        if len(results) < MAX_EXAMPLES and seconds < MAX_SECONDS:
            results[example] = EvalResult(score, orjson.loads(info))
            seconds += duration
    [text] = db.execute("SELECT json FROM documents WHERE id=?", row).fetchone()
    return Probe(orjson.loads(text), results, seconds)


def has_inconsistent_scores(db: Database, task: str) -> bool:
    """Return whether any one launch recorded two scores for a candidate and an example of `task`."""
    return db.execute(_INCONSISTENT, (task,)).fetchone() is not None


# A result is reusable only if it was free, and only until its task changes.
_FREE = "FROM stages JOIN evaluations ON stage = stages.id {} WHERE task = ?1 AND reusable AND NOT uncounted"
# A seed often scores 0 on any data, so answers and candidates with other scores come first.
_CANDIDATE = f"""
SELECT candidate {_FREE.format("")} GROUP BY candidate
ORDER BY MAX(score != 0) DESC,
    candidate IN (SELECT answer FROM runs WHERE task = ?1 AND answer NOT NULL) DESC, candidate DESC LIMIT 1"""
_RESULTS = f"""
SELECT example, score, json, duration {_FREE.format("JOIN documents ON documents.id = info")}
AND candidate = ?2 ORDER BY score = 0, example"""
_INCONSISTENT = """
SELECT 1 FROM stages JOIN evaluations ON stage = stages.id WHERE task = ? AND state = 'scored'
GROUP BY launch, candidate, example HAVING MAX(score) - MIN(score) > 1e-9 * MAX(ABS(score))"""
