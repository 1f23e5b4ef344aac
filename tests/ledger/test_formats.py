"""A ledger of each released format, stored as SQL, must open without data loss."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from terrarium import load
from terrarium.ledger.file import open_for_writing


def read_schema(directory):
    with closing(open_for_writing(directory)) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type='table'")]
        return {name: db.execute(f"PRAGMA table_info({name})").fetchall() for name in tables}


@pytest.mark.parametrize("version", [1, 2])
def test_it_opens_with_the_current_schema_and_its_recorded_results(tmp_path, version):
    (old := tmp_path / "old").mkdir()
    with closing(sqlite3.connect(old / "ledger.sqlite")) as db:
        db.executescript(Path(__file__).with_name(f"format{version}.sql").read_text(encoding="utf-8"))
    assert read_schema(old) == read_schema(tmp_path)
    study = load(old)
    assert dict(zip(study.runs["optimizer"], study.runs["score"], strict=True)) == {"pair": 30, "steps": 20}
    assert study.runs["evals"].tolist() == [4, 2]
    assert study.breakthroughs["gain"].tolist() == [10]
    study.write(old, quick=True)
