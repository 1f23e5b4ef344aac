"""The revisions of tasks and engines, and updates of the work before them. No paid call is ever deleted."""

import json
import secrets
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from terrarium.ledger.conditions import SUPERSEDED
from terrarium.ledger.runs import Database
from terrarium.ledger.store import Store

FIRST_SCORING_SUFFIX = b"first"
"""Appended to the key of a candidate's first scoring when a change of the task requires rescoring."""
ACCEPTED = "accepted"
"""The `kind` of a change that a ledger of format 2 accepted. It concerns all work of the optimizer `name`."""


class Revision(NamedTuple):
    """A change of one subject's version."""

    kind: str
    """'shared', 'tasks', 'engines', 'optimizers' or `ACCEPTED`."""
    name: str
    description: str
    launch: int
    """The first launch with the new version."""
    last_stage: int
    """The id of the last stage that began with an earlier version."""


class StageOrigin(NamedTuple):
    task: str
    engine: str | None
    """None for a vote."""


class Fork(NamedTuple):
    id: int
    engine: str
    stage: int


class Provenance(NamedTuple):
    revisions: list[Revision]
    stages: dict[int, StageOrigin]
    """The searches and votes, by id."""
    stages_by_run: dict[int, list[int]]
    launches_by_run: dict[int, int]
    """The launch that finished each run."""
    forks: list[Fork]
    """The continuations and restarts of the current runs."""


def read_provenance(db: Database) -> Provenance:
    stages = db.execute("SELECT id, task, engine FROM stages WHERE kind != 'scoring'")
    stages_by_run = defaultdict(list)
    for run, stage in db.execute("SELECT run, stage FROM slices"):
        stages_by_run[run].append(stage)
    return Provenance(
        [Revision._make(row) for row in db.execute(_REVISIONS)],
        {id: StageOrigin(*origin) for id, *origin in stages},
        stages_by_run,
        dict(db.execute(_RUN_LAUNCHES)),
        [Fork._make(row) for row in db.execute(_FORKS)],
    )


def make_revision(db: Database, kind: str, name: str, description: str) -> Revision:
    """Return a revision that follows all recorded work."""
    sql = "SELECT (SELECT IFNULL(MAX(id), 0) + 1 FROM launches), (SELECT IFNULL(MAX(id), 0) FROM stages)"
    return Revision(kind, name, description, *db.execute(sql).fetchone())


def add_revision(store: Store, revision: Revision) -> None:
    store.insert("revisions", **revision._asdict())


class Measured(NamedTuple):
    engines: set[str]
    """The engines that have started a stage."""
    tasks: set[str]
    """The tasks on which an evaluation has succeeded."""
    broken: set[str]
    """Tasks whose evaluator stopped an earlier launch."""


def read_measured(db: Database) -> Measured:
    queries = (
        "SELECT DISTINCT engine FROM stages",
        "SELECT name FROM tasks WHERE EXISTS (SELECT 1 FROM stages JOIN evaluations ON stage = stages.id "
        "WHERE task = name AND state = 'scored')",
        "SELECT task FROM broken_tasks",
    )
    return Measured(*({name for (name,) in db.execute(query)} for query in queries))


def read_last_release(db: Database) -> str | None:
    """Return the version of Terrarium that made the latest launch."""
    row = db.execute("SELECT versions FROM launches ORDER BY id DESC").fetchone()
    release: str | None = json.loads(row[0]).get("terrarium-bench") if row else None
    return release


def read_salts(db: Database) -> dict[str, str]:
    return dict(db.execute("SELECT subject, salt FROM salts"))


def invalidate_stages(store: Store, stages: Collection[int]) -> None:
    """Give `stages` random keys, so that no run finds them. Finished runs still refer to them by id."""
    sql = "UPDATE stages SET key=randomblob(16) WHERE id IN (SELECT value FROM json_each(?))"
    store.execute(sql, (json.dumps(list(stages)),))
    release_charges(store, stages)


def release_charges(store: Store, stages: Collection[int]) -> None:
    """Clear `run_seed` of the unused `stages`, so that their charges count toward no unfinished run."""
    used = "SELECT stage FROM slices UNION SELECT stage FROM handoffs"
    selected = f"id IN (SELECT value FROM json_each(?)) AND id NOT IN ({used})"
    store.execute(f"UPDATE stages SET run_seed=NULL WHERE {selected}", (json.dumps(list(stages)),))


def delete_forks(store: Store, forks: Collection[int]) -> None:
    """Delete the derived rows of the handoffs `forks`. Their stages remain on the bill."""
    for table, column in (("points", "fork"), ("handoffs", "id")):
        sql = f"DELETE FROM {table} WHERE {column} IN (SELECT value FROM json_each(?))"
        store.execute(sql, (json.dumps(list(forks)),))


def supersede_runs(store: Store, optimizer: str, runs: Collection[int]) -> str:
    """Move the finished `runs` of `optimizer` to a new optimizer `optimizer@N`, and return that name."""
    prefix = f"{optimizer}{SUPERSEDED}"
    earlier = store.execute("SELECT COUNT(*) FROM optimizers WHERE INSTR(name, ?) = 1", (prefix,))
    name = f"{prefix}{earlier.fetchone()[0] + 1}"
    # As a composition, so that the report does not compare an omni variant with the superseded engine.
    store.execute(
        "INSERT INTO optimizers (name, kind, definition) "
        "SELECT ?, 'composition', definition FROM optimizers WHERE name=?",
        (name, optimizer),
    )
    sql = "UPDATE runs SET optimizer=? WHERE id IN (SELECT value FROM json_each(?))"
    store.execute(sql, (name, json.dumps(list(runs))))
    return name


def delete_unfinished_runs(store: Store, optimizer: str) -> None:
    store.execute("DELETE FROM runs WHERE optimizer=? AND status='interrupted'", (optimizer,))


def move_accepted_changes(
    store: Store, optimizer: str, successor: str | None, retained: Collection[str]
) -> None:
    """Move the accepted changes of `optimizer` to `successor`, or delete them if that is None.

    Changes with a description in `retained` stay, because they still apply to some of its runs.
    """
    selected = "optimizer=? AND action='accepted' AND description NOT IN (SELECT value FROM json_each(?))"
    values = (optimizer, json.dumps(list(retained)))
    if successor:
        store.execute(f"UPDATE changes SET optimizer=? WHERE {selected}", (successor, *values))
    else:
        store.execute(f"DELETE FROM changes WHERE {selected}", values)


def invalidate_task_scores(store: Store, task: str) -> None:
    """Prevent later stages from reusing results of an earlier version of `task`."""
    stages = "SELECT id FROM stages WHERE task=?"
    store.execute(f"UPDATE evaluations SET reusable=0 WHERE reusable AND stage IN ({stages})", (task,))
    scorings = store.execute("SELECT id, key FROM stages WHERE task=? AND kind='scoring'", (task,))
    for id, key in scorings.fetchall():
        if not key.endswith(FIRST_SCORING_SUFFIX):
            store.update("stages", id, key=secrets.token_bytes(16))
            store.execute("UPDATE OR IGNORE stages SET key=? WHERE id=?", (key + FIRST_SCORING_SUFFIX, id))


def mark_broken(store: Store, task: str) -> None:
    store.execute("INSERT OR IGNORE INTO broken_tasks VALUES (?)", (task,))


def reset_task(store: Store, task: str) -> None:
    """Invalidate the stages of `task`, whose evaluator never returned a score. They remain on the bill."""
    store.execute("UPDATE stages SET key=randomblob(16), run_seed=NULL WHERE task=?", (task,))
    store.execute("DELETE FROM broken_tasks WHERE task=?", (task,))
    runs = store.execute("SELECT id FROM runs WHERE task=? AND NOT INSTR(optimizer, ?)", (task, SUPERSEDED))
    reopen_runs(store, [id for (id,) in runs.fetchall()])


def find_provider_failures(db: Database) -> set[int]:
    """Return the runs that 0.1.0 marked as failed because the provider refused one request."""
    sql = f"SELECT run FROM slices WHERE stage IN (SELECT id FROM stages WHERE {_REFUSED})"
    return {run for (run,) in db.execute(sql)}


def reopen_runs(store: Store, runs: Collection[int]) -> None:
    """Mark `runs` as unfinished, so that their results are recomputed from their stages."""
    for run in runs:
        stages = "SELECT stage FROM slices WHERE run=?"
        store.execute(f"UPDATE stages SET status='interrupted' WHERE {_REFUSED} AND id IN ({stages})", (run,))
        for table in ("points", "handoffs", "slices"):
            store.execute(f"DELETE FROM {table} WHERE run=?", (run,))
        name = "id, task, optimizer, seed, budget"
        store.execute(f"INSERT OR REPLACE INTO runs ({name}) SELECT {name} FROM runs WHERE id=?", (run,))


class Failure(NamedTuple):
    """One run's use of a stage that failed."""

    run: int
    stage: int
    engine: str
    fork: int | None
    """The id of the continuation or restart that used the stage, or None if the run itself did."""


def read_failures(db: Database) -> list[Failure]:
    return [Failure._make(row) for row in db.execute(_FAILURES)]


def reopen_failures(store: Store, failures: Collection[Failure]) -> None:
    """Mark the stages of `failures` as unfinished, and delete the results that were derived from them."""
    dependent_stages: set[int] = set()
    for failure in failures:
        store.execute(
            "UPDATE stages SET status='interrupted' WHERE id=? AND status='failed'", (failure.stage,)
        )
        if failure.fork is None:
            dependent_stages.update(id for (id,) in store.execute(_LATER_STAGES, failure[:2]))
    delete_forks(store, [failure.fork for failure in failures if failure.fork is not None])
    reopen_runs(store, {failure.run for failure in failures if failure.fork is None})
    # The resumed stages may hand over other candidates, in which case no run uses these stages again.
    release_charges(store, dependent_stages - {failure.stage for failure in failures})


_REFUSED = (
    "status='failed' AND run_seed IS NULL AND error LIKE 'RequestRejected: the provider answered%' "
    "AND error NOT LIKE '%context%' AND error NOT LIKE '%too long%'"
)
_REVISIONS = f"""
SELECT kind, name, description, launch, last_stage FROM revisions
UNION ALL SELECT '{ACCEPTED}', optimizer, description, launch,
    (SELECT IFNULL(MAX(stage), 0) FROM evaluations WHERE evaluations.launch < changes.launch)
FROM changes WHERE action = 'accepted' AND launch NOT IN (SELECT launch FROM revisions)
ORDER BY launch"""
# Format 2 did not record a run's launch, but it did record that of the answer's final scoring.
_RUN_LAUNCHES = """
SELECT id, COALESCE(launch, (SELECT MAX(launch) FROM evaluations WHERE stage = scored_by), 0) FROM runs"""
_FORKS = f"""
SELECT handoffs.id, to_engine, stage FROM handoffs JOIN runs ON runs.id = run
WHERE kind IN ('continuation', 'restart') AND NOT INSTR(optimizer, '{SUPERSEDED}')"""
# A stage that was resumed without one of its runs has ended since, but that run is still marked as failed.
_FAILURES = """
SELECT run, stage, stages.engine, NULL
FROM slices JOIN stages ON stages.id = stage JOIN runs ON runs.id = run
WHERE runs.status = 'failed' AND kind = 'search'
  AND (stages.status = 'failed' OR NOT EXISTS (
    SELECT 1 FROM slices AS other JOIN stages AS used ON used.id = other.stage
    WHERE other.run = runs.id AND used.status = 'failed'))
UNION ALL
SELECT run, stage, engine, handoffs.id FROM handoffs JOIN stages ON stages.id = stage
WHERE handoffs.kind IN ('continuation', 'restart') AND status = 'failed'"""
_LATER_STAGES = """
SELECT stage FROM slices
WHERE run = ?1 AND position > (SELECT MIN(position) FROM slices WHERE run = ?1 AND stage = ?2)
UNION SELECT stage FROM handoffs WHERE run = ?1 AND kind IN ('continuation', 'stay', 'restart')"""
