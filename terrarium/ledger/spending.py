"""Queries for the bill by model role, the spend that evaluators reported, and unmetered evaluations."""

from sqlite3 import Connection
from typing import NamedTuple

from terrarium.ledger.runs import Database
from terrarium.ledger.store import Store


class Spending(NamedTuple):
    by_role: list[tuple[str | None, float, int]]
    """(role, USD, tokens) for each role. The role None is the spend that evaluators reported."""
    unknown_models: list[tuple[str, str]]
    """(engine, model name) for each requested model that the sweep does not define."""
    uncounted: list[tuple[str, int]]
    """(task, count) of the evaluations that opened their own connections and reported no spend."""


def read_spending(db: Connection) -> Spending:
    unknown_models = db.execute(_UNKNOWN_MODELS).fetchall()
    uncounted = db.execute(_UNCOUNTED).fetchall()
    return Spending(read_bill_by_role(db), unknown_models, uncounted)


def read_bill_by_role(db: Database) -> list[tuple[str | None, float, int]]:
    return db.execute(_BY_ROLE).fetchall()


def has_complete_reply(db: Database) -> bool:
    """Return whether any engine has received a reply that ended normally."""
    return db.execute(_COMPLETE_REPLIES).fetchone() is not None


def add_reported_spend(
    store: Store, stage: int, key: bytes, picousd: int, columns: dict[str, object]
) -> None:
    """Record an evaluator's `info["usd"]` as one call with no role, so that every sum includes it."""
    message = {"role": "user", "content": 'The evaluator reported this spend in info["usd"].'}
    row = {"stage": stage, "key": key, "caller": "evaluator", "role": None, "picousd": picousd}
    row |= {
        "prompt": store.put_prompt([message])[-1],
        "parameters": store.put({}),
        "reply": store.put({"choices": []}),
    }
    store.insert("calls", **row, **columns, input_tokens=0, output_tokens=0)


_COMPLETE_REPLIES = """
SELECT 1 FROM calls JOIN documents ON documents.id = reply WHERE caller = 'engine'
AND json_extract(json, '$.choices[0].finish_reason') NOT IN ('length', 'content_filter')"""
_BY_ROLE = """
SELECT role, TOTAL(picousd) / 1e12, SUM(input_tokens + output_tokens) FROM calls
WHERE copy_of IS NULL GROUP BY role"""
_UNKNOWN_MODELS = """
SELECT DISTINCT engine, asked_for FROM calls JOIN stages ON stages.id = stage
WHERE asked_for NOT NULL ORDER BY 1, 2"""
_UNCOUNTED = (
    "SELECT task, COUNT(*) FROM evaluations JOIN stages ON stages.id = stage WHERE uncounted GROUP BY task"
)
