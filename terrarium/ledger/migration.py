"""Migrate a ledger from an older format to the current format.

A writer migrates the file in one transaction. A reader applies the same changes to temporary tables and
views, which shadow those in the file, so the file is not modified.
"""

import json
import sqlite3
from contextlib import closing
from importlib.resources import files

SCHEMA = files(__package__).joinpath("schema.sql")

_FILLED = {("calls", "charge"): "IIF(state = 'done', picousd, NULL)"}
"""The SQL expression that fills a new column in existing rows, where it differs from the default."""
_REWRITTEN = ("settings", "tasks", "optimizers")


def migrate_ledger(db: sqlite3.Connection, *, temporary: bool) -> None:
    """Migrate `db` within the caller's transaction. With `temporary`, leave the file unmodified."""
    is_format_1 = db.execute("PRAGMA user_version").fetchone()[0] == 1
    with closing(sqlite3.connect(":memory:")) as target:
        target.executescript(SCHEMA.read_text(encoding="utf-8"))
        for kind, name, sql in target.execute("SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL"):
            if not db.execute("SELECT 1 FROM main.sqlite_master WHERE name=?", (name,)).fetchone():
                if kind == "table" or not temporary:
                    db.execute(sql.replace("CREATE", "CREATE TEMP", 1) if temporary else sql)
            elif kind == "table":
                _add_columns(db, name, target.execute(f"PRAGMA table_info({name})").fetchall(), temporary)
        if is_format_1 and not temporary:
            _rebuild_table(db, "runs", target)  # Its UNIQUE constraint has gained `budget`.
    if is_format_1:
        _declare_versions(db)
        _record_designs(db)


def _rebuild_table(db: sqlite3.Connection, table: str, target: sqlite3.Connection) -> None:
    """Recreate `table` with its schema in `target`, because SQLite cannot alter a constraint."""
    [sql] = target.execute("SELECT sql FROM sqlite_master WHERE name=?", (table,)).fetchone()
    columns = ", ".join(row[1] for row in target.execute(f"PRAGMA table_info({table})"))
    db.execute(f"CREATE TEMP TABLE copy AS SELECT * FROM {table}")
    db.execute(f"DROP TABLE {table}")
    db.execute(sql)
    db.execute(f"INSERT INTO {table} ({columns}) SELECT {columns} FROM copy")
    db.execute("DROP TABLE copy")


def _record_designs(db: sqlite3.Connection) -> None:
    """Record the grid of every launch but the last, as 0.1.0 showed a verdict even after unfinished ones."""
    for launch, text in db.execute("SELECT id, config FROM launches ORDER BY id").fetchall()[:-1]:
        config = json.loads(text)
        seeds = dict.fromkeys(config.get("tasks", ()), config.get("seeds"))
        grid = {"optimizers": sorted(config.get("optimizers", ())), "seeds": seeds, "families": {}}
        db.execute("INSERT INTO designs (launch, json) VALUES (?,?)", (launch, json.dumps(grid)))


def _add_columns(
    db: sqlite3.Connection,
    table: str,
    expected_columns: list[tuple[int, str, str, int, str | None, int]],
    temporary: bool,
) -> None:
    present = {row[1] for row in db.execute(f"PRAGMA main.table_info({table})")}
    selected = ["*"]
    for _, name, kind, required, default, _ in expected_columns:
        if name in present:
            continue
        selected.append(f"{_FILLED.get((table, name), default or 'NULL')} AS {name}")
        if not temporary:
            constraints = " NOT NULL" if required else ""
            if default:
                constraints += f" DEFAULT {default}"
            db.execute(f"ALTER TABLE {table} ADD COLUMN {name} {kind}{constraints}")
            if value := _FILLED.get((table, name)):
                db.execute(f"UPDATE {table} SET {name} = {value}")
    if temporary and (table in _REWRITTEN or len(selected) > 1):
        kind = "TABLE" if table in _REWRITTEN else "VIEW"
        db.execute(f"CREATE TEMP {kind} {table} AS SELECT {', '.join(selected)} FROM main.{table}")


def _declare_versions(db: sqlite3.Connection) -> None:
    """Map the built-ins of 0.1.0 to version 1. Hashes of user code are unchanged, so they no longer match."""
    rows = [("shared", "toolkit", "", "1"), ("shared", "rules", "", "1")]
    for name, version in db.execute("SELECT name, version FROM tasks").fetchall():
        rows += [("tasks", name, part, "1") for part in ("scorers", "judge")]
        db.execute("UPDATE tasks SET version=? WHERE name=?", (_TASKS.get(version, version), name))
    for subject, text in db.execute("SELECT name, json FROM settings WHERE name LIKE 'engines.%'").fetchall():
        engine = json.loads(text)
        # Stage keys were computed from the old hash, so it becomes the engine's salt.
        db.execute("INSERT INTO salts VALUES (?,?)", (subject, engine["version"]))
        engine["version"] = _ENGINES.get(engine["version"], engine["version"])
        rows.append(("engines", subject.removeprefix("engines."), "", json.dumps(engine, sort_keys=True)))
    db.execute("DELETE FROM settings WHERE name LIKE 'engines.%'")
    db.executemany("INSERT INTO versions VALUES (?,?,?,?)", rows)
    for name, text in db.execute("SELECT name, definition FROM optimizers").fetchall():
        definition = json.loads(text)
        definition["versions"] = {key: _ENGINES.get(old, old) for key, old in definition["versions"].items()}
        db.execute(
            "UPDATE optimizers SET definition=? WHERE name=?", (json.dumps(definition, sort_keys=True), name)
        )


# Each built-in engine had one hash under Python 3.11 and 3.14, and another under 3.12 and 3.13.
_ENGINES = {
    hash: version
    for version, hashes in [
        ("1", "938b083b44b2 b542e8cb9345"),  # zero_shot
        ("1", "79f33e5aa6a8 a6300594cb58"),  # best_of_n
        ("1", "9684f860fa01 3134d5e06d5b"),  # refine
        ("1", "8b3254b160a1 e59d021ef4b1"),  # autoresearch
        ("1", "de7441d274d9 1fa7432c892c"),  # meta_harness
        ("1", "edd6f03ffc64 30f77483e871"),  # shinka
        ("1, gepa 0.1.4", "3e5fdcb0388d b98ff0791fc0"),
        ("1, openevolve 0.4.1", "ff680905b201 baa998650cba"),
        ("1, skydiscover 0.1.0", "2c3aed3f5c83 c00017a03703"),
    ]
    for hash in hashes.split()
}

# The bundled Python tasks of 0.1.0: each task's content hash, mapped to its syntax-tree hash.
_TASKS = {
    "04ebe5b8802ca6f3": "bc467df0ea1eefe4",  # black_box
    "d09fe2df56362457": "910270e5bf20d76d",  # cache_eviction
    "d9bf50ceff31778c": "0e3b67ca9719ed72",  # circle_packing
    "d1b3c8c429006ada": "1c5c3f1e2ee7accc",  # job_queue
    "8d14c7bb3a50e403": "5b5419437becfee5",  # knapsack
    "4959bfad69c3d98b": "7357449690ada067",  # noisy_bandit
    "c9a6b1f730a564fb": "f2a50bf658bc986f",  # plurals
    "ffe241ad015b149e": "9fbfea12f6767773",  # slugify
    "05799969823b3064": "762aa369e4ca2335",  # spot_scheduling
    "abc0369fdbb373fc": "bf59c408d48cfc4d",  # sql_tuning
}
