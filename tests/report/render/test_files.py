import csv
import json
from contextlib import closing

import pytest

from terrarium import UsageError, load
from terrarium.ledger.file import open_for_writing
from terrarium.report.render.sheet import Sheet
from tests.report.simulated import edit_ledger, simulate_sweep

TWO_OPTIMIZERS = {"optimizers": ["gepa", "refine"], "seeds": 1, "evals": 4}


def read_tables(directory):
    load(directory).write(directory, quick=True)
    return {path.name: path.read_bytes() for path in [*directory.glob("*.csv"), *directory.glob("tables/*")]}


def test_tables_depend_on_neither_row_ids_nor_the_order_of_finishing_nor_the_clock(tmp_path):
    one, other = (simulate_sweep(tmp_path / str(order), forks=True, order=order) for order in (1, 2))
    for table, column in (("runs", "seconds"), ("points", "seconds"), ("handoffs", "plateau_seconds")):
        edit_ledger(other, f"UPDATE {table} SET {column} = {column} * 1.3")
    assert len(read_tables(one)) == 21
    assert read_tables(one) == read_tables(other)


def test_the_public_columns_come_first_and_a_time_limit_adds_seconds(tmp_path):
    written = read_tables(simulate_sweep(tmp_path, budget={"seconds": 60}, **TWO_OPTIMIZERS))
    assert written["runs.csv"].startswith(
        b"task,optimizer,seed,status,stop_reason,start_score,score,usd,tokens,evals,calls,"
    )
    assert written["leaderboard.csv"].startswith(b"optimizer,mean,ci_low,ci_high,wins,")
    assert written["comparisons.csv"].startswith(b"a,b,difference,p_value,p_holm,")
    assert b",seconds," in written["curves.csv"]


def test_a_name_is_never_a_formula_and_a_negative_number_stays_one(tmp_path):
    directory = simulate_sweep(tmp_path, tasks=["=1+1", "@x"], **TWO_OPTIMIZERS)
    edit_ledger(directory, "UPDATE runs SET score = -0.5")
    rows = list(csv.DictReader(read_tables(directory)["runs.csv"].decode().splitlines()))
    assert {(row["task"], row["score"]) for row in rows} == {("'=1+1", "-0.5"), ("'@x", "-0.5")}


def test_names_stay_text_in_markdown_and_latex():
    sheet = Sheet(["Name", "Mean"], [["a|b_c <i>", "1.0"], [r"[x] 5% & \input{y}", "2.0"]])
    assert r"| a\|b_c \<i\> | 1.0 |" in sheet.to_markdown()
    assert r"{[}x] 5\% \& \textbackslash{}input\{y\} & 2.0 \\" in sheet.to_latex()


def test_a_full_report_has_figures_and_answers_and_a_refresh_keeps_them(tmp_path):
    directory = simulate_sweep(tmp_path / "sweep", tasks=["../up", "A", "a"], **TWO_OPTIMIZERS)
    load(directory).write(directory)
    load(directory).write(directory, quick=True)
    assert [path.name for path in tmp_path.iterdir()] == ["sweep"]
    answers = sorted(path.read_text().splitlines()[0] for path in directory.glob("best/*/gepa-seed0.py"))
    assert answers == ["# ../up", "# A", "# a"]
    assert len({path.name.lower() for path in directory.glob("best/*")}) == 3
    assert (directory / "figures/plateau.png").read_bytes().startswith(b"\x89PNG")
    assert b"<svg" in (directory / "figures/plateau.svg").read_bytes()


def test_only_stale_report_files_are_removed(tmp_path):
    out = tmp_path / "out"
    load(simulate_sweep(tmp_path / "omni", evals=4)).write(out, quick=True)
    user_files = [out / "tables/mine.md", out / "thesis.tex", tmp_path / "outside.csv"]
    for path in user_files:
        path.write_text("mine")
    manifest = out / ".report-files.json"
    manifest.write_text(json.dumps([*json.loads(manifest.read_text()), "../outside.csv", "thesis.tex"]))
    assert (out / "tables/omni.md").exists()
    load(simulate_sweep(tmp_path / "plain", **TWO_OPTIMIZERS)).write(out, quick=True)
    assert not (out / "tables/omni.md").exists()
    assert all(path.exists() for path in user_files)


def test_a_report_replaces_neither_its_source_nor_another_sweeps_report(tmp_path):
    (tmp_path / "scores.csv").write_text("task,optimizer,seed,score\nt,a,0,1\n")
    study = load(tmp_path / "scores.csv")
    with pytest.raises(UsageError, match="its own source"):
        study.write(tmp_path)
    with pytest.raises(UsageError, match="holds another sweep"):
        study.write(simulate_sweep(tmp_path / "sweep", **TWO_OPTIMIZERS))


@pytest.mark.parametrize(
    "change", ["UPDATE runs SET status = 'interrupted', score = NULL", "DELETE FROM runs"]
)
def test_a_sweep_with_nothing_finished_has_a_report(tmp_path, change):
    directory = simulate_sweep(tmp_path, **TWO_OPTIMIZERS)
    edit_ledger(directory, change)
    load(directory).write(directory)
    assert "Nothing to rank yet." in (directory / "report.html").read_text()


def test_empty_ledger_has_a_report(tmp_path):
    open_for_writing(tmp_path).close()
    assert read_tables(tmp_path)["runs.csv"].count(b"\n") == 1


def test_a_report_reads_what_was_committed_while_a_sweep_writes(tmp_path):
    directory = simulate_sweep(tmp_path, **TWO_OPTIMIZERS)
    before = read_tables(directory)
    with closing(open_for_writing(directory)) as db:
        db.execute("BEGIN IMMEDIATE")
        db.execute("UPDATE runs SET score = 1")
        assert read_tables(directory) == before
        db.execute("COMMIT")
        assert read_tables(directory) != before
