"""List the recorded search stages, and copy one to a separate ledger for replay."""

import json
from sqlite3 import Connection
from typing import Any, NamedTuple

from terrarium.ledger.store import Store


class Recording(NamedTuple):
    """One search stage, with the attributes by which a user selects it."""

    id: int
    task: str
    engine: str
    seed: int | None
    """The seed of the runs that use the stage."""
    status: str
    stop_reason: str | None
    error: str | None
    optimizers: list[str]
    """The optimizers whose finished runs used the stage."""


class Origin(NamedTuple):
    """The initial state of a stage."""

    seed: int
    budget: dict[str, Any]
    start: int | None
    scored_by: int | None
    earlier: tuple[int, ...]
    inputs: dict[str, Any] | None
    """None for a stage that 0.1.0 recorded."""


def read_recordings(db: Connection) -> list[Recording]:
    return [Recording._make([*row, json.loads(names)]) for *row, names in db.execute(_RECORDINGS)]


def has_concurrent_identical_calls(store: Store, stage: int) -> bool:
    """Return whether two calls of the engine with one prompt were in flight at the same time."""
    return store.execute(_CONCURRENT_IDENTICAL_CALLS, (stage,)).fetchone() is not None


def copy_stage(db: Connection, id: int, copy: Store) -> Origin:
    """Copy the events of the stage `id`, and of the stages that it extends, into the empty ledger `copy`."""
    lineage = [id]
    while earlier := db.execute(_EXTENDS, (lineage[0],)).fetchone():
        lineage.insert(0, earlier[0])
    seed, budget, start, scored_by, inputs = db.execute(_ORIGIN, (id,)).fetchone()
    id_filter = f"IN ({','.join(map(str, [*lineage, int(scored_by or id)]))})"
    documents = " UNION ".join(
        f"SELECT {column} FROM {table} WHERE stage {id_filter}" for table, column in _DOCUMENTS
    )
    conditions = dict.fromkeys(["calls", "overflows", "evaluations", "commands"], f"stage {id_filter}")
    conditions["documents"] = f"id IN ({documents} UNION SELECT start FROM stages WHERE id {id_filter})"
    for table, condition in conditions.items():
        for row in db.execute(f"SELECT * FROM {table} WHERE {condition}"):
            copy.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)
    copy.commit()
    return Origin(
        seed, json.loads(budget), start, scored_by, tuple(lineage[:-1]), json.loads(inputs or "null")
    )


_DOCUMENTS = [
    ("calls", "reply"),
    ("evaluations", "candidate"),
    ("evaluations", "info"),
    ("commands", "result"),
]
_CONCURRENT_IDENTICAL_CALLS = """
SELECT 1 FROM (
    SELECT seconds - duration AS start_time,
        LAG(seconds) OVER (PARTITION BY role, prompt, parameters ORDER BY seconds) AS previous_end_time
    FROM calls WHERE stage=? AND caller='engine' AND state='done'
) WHERE start_time < previous_end_time"""
_EXTENDS = "SELECT extends FROM stages WHERE id=? AND extends < id"
_ORIGIN = """
SELECT seed, budget, start, scored_by, json FROM stages LEFT JOIN documents ON documents.id = inputs
WHERE stages.id=?"""
_RECORDINGS = """
SELECT id, task, engine, run_seed, status, stop_reason, error, IFNULL(names, '[]') FROM stages LEFT JOIN (
    SELECT stage, json_group_array(DISTINCT optimizer) AS names
    FROM (SELECT stage, run FROM slices UNION SELECT stage, run FROM handoffs) JOIN runs ON runs.id = run
    GROUP BY stage
) ON stage = id WHERE kind = 'search' ORDER BY id"""
