"""Where each task came from, and the answers on which a second scoring disagreed."""

import sqlite3

from terrarium.ledger.store import Store
from terrarium.task.checkout import check_single_scale
from terrarium.task.spec import Checkout, TaskSpec

Database = Store | sqlite3.Connection


def add_checkout(store: Store, task: TaskSpec) -> None:
    """Record the checkout of `task`. Raise `UsageError` if the ledger has scores on another scale."""
    if task.checkout:
        recorded = store.execute("SELECT DISTINCT benchmark, revision, scale FROM checkouts")
        check_single_scale([*map(Checkout._make, recorded), task.checkout])
        store.execute("INSERT OR IGNORE INTO checkouts VALUES (?,?,?,?)", (task.name, *task.checkout))


def read_checkouts(db: Database) -> list[tuple[str, Checkout]]:
    """Return each task with each checkout that a launch read it from."""
    return [(row[0], Checkout(*row[1:])) for row in db.execute("SELECT * FROM checkouts")]


def read_differences(db: Database) -> list[tuple[str, str, int, str]]:
    """Return the task, optimizer, seed and description of each answer that its own evaluator disputes."""
    query = "SELECT task, optimizer, seed, parity_difference FROM runs WHERE parity_difference NOT NULL"
    return [(row[0], row[1], row[2], row[3]) for row in db.execute(query)]


def read_unrepeated_tasks(db: Database) -> list[tuple[str]]:
    """Return the deterministic tasks on which an answer's final score differs from that of its search."""
    return [(row[0],) for row in db.execute(_UNREPEATED)]


def read_determinism(db: Database) -> dict[tuple[str, str], bool]:
    """Return whether each task was treated as deterministic, by name and version."""
    return {
        (row[0], row[1]): bool(row[2]) for row in db.execute("SELECT name, version, deterministic FROM tasks")
    }


_UNREPEATED = """
SELECT DISTINCT task FROM runs JOIN tasks ON name = task
WHERE deterministic AND NOT held_out AND ABS(score - selection_score) > 1e-9 * MAX(1, ABS(score))"""
