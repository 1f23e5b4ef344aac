"""Runs in the sandbox: builds one database, and counts the steps of a query on it."""

import random
import sqlite3
from datetime import date, timedelta
from typing import Any

SCHEMA = """
CREATE TABLE customers(id INTEGER PRIMARY KEY, name TEXT, region TEXT);
CREATE TABLE orders(
    id INTEGER PRIMARY KEY, customer_id INTEGER, placed TEXT, status TEXT, total INTEGER, discount INTEGER
);
CREATE TABLE refunds(order_id INTEGER);
CREATE INDEX orders_placed ON orders(placed);
"""
CUSTOMERS, ORDERS, REFUNDS = 200, 4000, 200
TICK = 20
"""Steps are counted in lots of this size."""
READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)


def build(seed: int) -> sqlite3.Connection:
    rng, database = random.Random(seed), sqlite3.connect(":memory:")
    database.executescript(SCHEMA)
    for id in range(CUSTOMERS):
        row = (id, f"customer {rng.randrange(150)}", rng.choice(["north", "south", "east", "west"]))
        database.execute("INSERT INTO customers VALUES (?, ?, ?)", row)
    for id in range(ORDERS):
        placed = date(2021, 1, 1) + timedelta(rng.randrange(5 * 365))
        status, discount = rng.choice(["paid", "paid", "paid", "cancelled"]), rng.choice([None, None, 5, 10])
        order = (id, rng.randrange(CUSTOMERS), str(placed), status, 10 * rng.randint(2, 30), discount)
        database.execute("INSERT INTO orders VALUES (?, ?, ?, ?, ?, ?)", order)
    refunded = [rng.randrange(ORDERS) for _ in range(REFUNDS // 2)]
    database.executemany("INSERT INTO refunds VALUES (?)", [[id] for id in [None, *refunded, *refunded]])
    return database


def authorize(action: int, _: str | None, function: str | None, *__: str | None) -> int:
    allowed = action in READING and function not in ("random", "randomblob")
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def measure(seed: int, query: str) -> dict[str, Any]:
    database, steps = build(seed), TICK

    def tick() -> None:
        nonlocal steps
        steps += TICK

    database.set_authorizer(authorize)
    try:
        plan = [row[-1] for row in database.execute(f"EXPLAIN QUERY PLAN {query}")]
        database.set_progress_handler(tick, TICK)
        rows = database.execute(query).fetchmany(CUSTOMERS + 1)
    except (sqlite3.Error, sqlite3.Warning) as error:
        return {"error": f"SQLite refused it: {error}"}
    return {"rows": rows, "steps": steps, "plan": plan}
