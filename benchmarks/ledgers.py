"""Ledgers of format 1, of 50 MB and 500 MB: reading them as they are, and migrating them."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from benchmarks.measure import LOAD, print_row, run_python, run_terrarium
from tests.report.simulated import simulate_sweep
from tests.support.lab import Lab

FORMAT_1 = Path(__file__).parents[1] / "tests/ledger/format1.sql"


def copy_as_format_1(source: Path, directory: Path) -> Path:
    directory.mkdir()
    with closing(sqlite3.connect(ledger := directory / "ledger.sqlite")) as db:
        db.executescript(FORMAT_1.read_text())
        db.execute("ATTACH ? AS source", [str(source / ledger.name)])
        for (table,) in db.execute("SELECT name FROM main.sqlite_master WHERE type='table'").fetchall():
            columns = ", ".join(column[1] for column in db.execute(f"PRAGMA main.table_info({table})"))
            db.execute(f"DELETE FROM main.{table}")
            db.execute(f"INSERT INTO main.{table} SELECT {columns} FROM source.{table}")
        db.commit()
    return ledger


def measure_migration(lab: Lab) -> None:
    arguments = ["optimizers=[best_of_n]", "budget.evals=1"]
    lab.run_sweep(*arguments)
    settings = {
        source["name"]: json.loads(source["json"]) for source in lab.query_rows("SELECT * FROM settings")
    }
    for tasks in (20, 200):
        new, old = lab.directory / f"new{tasks}", lab.directory / f"old{tasks}"
        simulate_sweep(new, tasks=tasks, seeds=5, evals=110, **settings)
        size = f"{copy_as_format_1(new, old).stat().st_size / 1e6:.0f} MB"
        costs = {
            f"`report quick=true`, {size}": [
                run_terrarium("report", source, "quick=true") for source in (old, new)
            ],
            f"`terrarium.load`, {size}": [run_python("-c", LOAD, source) for source in (old, new)],
            f"A sweep that migrates {size} and adds a run": [
                run_terrarium(*lab.build_sweep_arguments(*arguments, "accept_changes=true", f"out={source}"))
                for source in (old, new)
            ],
        }
        for label, (before, after) in costs.items():
            print_row(f"{label}, from format 1", before.seconds, "s", "From format 2", after.seconds)
        print_row("Its largest process", before.megabytes, "MB", "From format 2", after.megabytes)
