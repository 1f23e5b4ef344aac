import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pandas as pd
import pytest

from terrarium import load
from terrarium.ledger.conditions import Key, read_conditions
from terrarium.ledger.file import FORMAT, open_for_reading, open_for_writing
from terrarium.task.catalog import find_tasks
from tests.support.pages import OLD_STUDY, ROOT

OLD = ROOT / "tests/ledger/half-done-0.1.0.sqlite"
KILLED_AT = """
import os, sqlite3, sys
from pathlib import Path
from terrarium.ledger import file

def connect(*arguments, real=sqlite3.connect, **options):
    db, left = real(*arguments, **options), iter(range(int(sys.argv[2])))
    db.execute("PRAGMA cache_size = 1")  # So that half a transaction reaches the disk.
    kill = lambda: next(left, None) is None and os.kill(os.getpid(), 9)
    db.set_trace_callback(lambda sql: db.in_transaction and kill())
    return db

sqlite3.connect = connect
file.open_for_writing(Path(sys.argv[1]))
"""


@pytest.fixture
def ledger_directory(tmp_path):
    shutil.copy(OLD, tmp_path / "ledger.sqlite")
    return tmp_path


def read_tables(db):
    tables = ("settings", "versions", "salts", "tasks", "optimizers", "stages", "calls", "runs")
    return {table: sorted(db.execute(f"SELECT * FROM {table}"), key=repr) for table in tables}


def test_a_reader_sees_what_a_writer_would_make_and_changes_nothing(ledger_directory):
    with open_for_reading(ledger_directory) as db:
        seen, conditions = read_tables(db), read_conditions(db)
    assert (ledger_directory / "ledger.sqlite").read_bytes() == OLD.read_bytes()
    assert conditions[Key("engines", "gepa")] == {"version": "1, gepa 0.1.4"}
    assert conditions[Key("engines", "sampler")] == {"version": "80fdaf4ccff0"}
    with closing(open_for_writing(ledger_directory)) as db:
        assert read_tables(db) == seen and db.execute("PRAGMA user_version").fetchone() == (FORMAT,)


@pytest.mark.parametrize("statements", [25, 55])
def test_a_kill_during_the_migration_damages_nothing(ledger_directory, statements):
    before = load(ledger_directory).runs
    assert (
        subprocess.run([sys.executable, "-c", KILLED_AT, ledger_directory, str(statements)]).returncode == -9
    )
    assert load(ledger_directory).runs.equals(before)
    with closing(sqlite3.connect(ledger_directory / "ledger.sqlite")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
    open_for_writing(ledger_directory).close()
    assert load(ledger_directory).runs.equals(before)


def test_the_study_of_0_1_0_opens_intact_before_and_after_its_migration(tmp_path):
    published = pd.read_csv(OLD_STUDY / "leaderboard.csv")
    shutil.copy(OLD_STUDY / "ledger.sqlite", tmp_path)
    open_for_writing(tmp_path).close()
    for study in (load(OLD_STUDY), load(tmp_path)):
        pd.testing.assert_frame_equal(study.leaderboard[published.columns], published, check_dtype=False)
        assert len(study.runs) == 117 and (study.breakthroughs["kind"] == "stay").sum() == 9


def test_that_studys_engines_are_version_1_and_its_tasks_are_todays():
    with open_for_reading(OLD_STUDY) as db:
        conditions = read_conditions(db)
    engines = [value["version"] for key, value in conditions.items() if key.kind == "engines"]
    assert len(engines) == 7 and all(version.split(",")[0] == "1" for version in engines)
    for task in find_tasks(["knapsack", "slugify", "job_queue"]):
        assert conditions[Key("tasks", task.name, "version")] == task.version
