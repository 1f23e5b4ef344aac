"""A rerun supersedes the work that depends on a change, and nothing else."""

import shutil
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import terrarium
from terrarium import versions
from tests.support.lab import NUMBER

DOUBLED = NUMBER.replace("float(candidate)", "2 * float(candidate)")
DATABASE_EVALUATOR = """
import sqlite3

def evaluate(candidate):
    open("../../evaluations.log", "a").write("x")
    [factor] = sqlite3.connect("../../data.sqlite").execute("SELECT value FROM factor").fetchone()
    return int(candidate) * factor
"""


def count_new_calls(lab, *arguments):
    call_count = len(lab.endpoint.billed)
    lab.run_sweep(*arguments)
    return len(lab.endpoint.billed) - call_count


def list_runs(lab):
    return {tuple(row.values()) for row in lab.query_rows("SELECT task, optimizer, seed, status FROM runs")}


def write_factor(lab, factor):
    with closing(sqlite3.connect(lab.directory / "data.sqlite", isolation_level=None)) as db:
        db.executescript(f"DROP TABLE IF EXISTS factor; CREATE TABLE factor AS SELECT {factor} AS value")


def test_a_rerun_replaces_the_continuations_to_the_edited_engine(lab):
    lab.endpoint.script = lambda request: f"```\n-{request['seed']}\n```"
    arguments = ["optimizers=[refine,mine]", "continuations=true", "budget.evals=4"]
    lab.write_engine("mine", "server.evaluate('10')")
    lab.run_sweep(*arguments)
    lab.write_engine("mine", "server.evaluate('90')")
    assert count_new_calls(lab, *arguments, "rerun=[mine]", "report=quick") == 0
    assert lab.read_runs()["mine"]["score"] == 90
    sql = "SELECT final_score FROM handoffs WHERE from_engine='refine' AND to_engine='mine'"
    assert lab.query_rows(sql) == [{"final_score": 90}]
    table = pd.read_csv(lab.out / "breakthroughs.csv")
    [row] = table.query("from_engine == 'refine' and to_engine == 'mine'").to_dict("records")
    assert 90 in row.values() and 10 not in row.values()


def test_a_rerun_beside_an_accepted_change_pays_only_for_its_own_runs(lab):
    arguments = ["optimizers=[refine,both]", "compositions.both.sequential=[refine,best_of_n]"]
    arguments += ["budget.evals=6", "continuations=true"]
    lab.run_sweep(*arguments)
    original_run = lab.read_runs()["refine"]
    lab.write_task(evaluator=DOUBLED)
    call_count = count_new_calls(lab, *arguments, "rerun=[both]", "accept_changes=true")
    runs = lab.read_runs()
    assert call_count == runs["both"]["calls"] > 0 and runs["refine"] == original_run
    assert runs["both"]["score"] == runs["both"]["selection_score"]
    assert count_new_calls(lab, *arguments, "rerun=[both]", "accept_changes=true") == 0


def test_an_earlier_rerun_command_bills_nothing_and_keeps_later_seeds(lab):
    arguments = ["optimizers=[refine]", "budget.evals=2"]
    lab.run_sweep(*arguments)
    lab.write_task(evaluator=DOUBLED)
    assert count_new_calls(lab, *arguments, "rerun=[refine]") > 0
    lab.run_sweep(*arguments, "seeds=2")
    runs = list_runs(lab)
    assert count_new_calls(lab, *arguments, "rerun=[refine]") == 0
    assert list_runs(lab) == runs and sorted(terrarium.load(lab.out).runs["seed"]) == [0, 1]


def test_a_rerun_keeps_the_runs_on_other_tasks_and_those_made_after_an_accepted_change(lab):
    lab.write_task()
    lab.write_task("other", seed="1")
    arguments = ["optimizers=[zero_shot]", "tasks=[number,other]"]
    lab.run_sweep(*arguments)
    lab.write_task(evaluator=DOUBLED)
    assert count_new_calls(lab, *arguments, "seeds=2", "accept_changes=true") == 2
    assert count_new_calls(lab, *arguments, "seeds=2", "rerun=[zero_shot]") == 1
    assert {run for run in list_runs(lab) if "@" in run[1]} == {("number", "zero_shot@1", 0, "done")}
    assert "accept_changes" not in " ".join(terrarium.load(lab.out).notes)


def test_a_new_optimizer_reuses_replies_but_no_scores_from_before_an_accepted_change(lab):
    lab.write_engine("sampler", ignores_cap=True)
    arguments = ["compositions.alone.sequential=[sampler,zero_shot]", "budget.evals=4"]
    lab.run_sweep(*arguments, "optimizers=[sampler]")
    lab.write_task(evaluator=DOUBLED)
    assert count_new_calls(lab, *arguments, "optimizers=[alone]", "accept_changes=true") == 1
    run = lab.read_runs()["alone"]
    assert run["selection_score"] == run["score"] > 0


def test_a_change_that_format_2_accepted_can_still_be_rerun(lab):
    lab.write_engine("mine", "server.evaluate('10')")
    lab.run_sweep("optimizers=[mine]")
    lab.write_engine("mine", "server.evaluate('90')")
    lab.run_sweep("optimizers=[mine]", "seeds=2", "accept_changes=true")
    for sql in ("DROP TABLE revisions", "ALTER TABLE runs DROP COLUMN launch", "PRAGMA user_version = 2"):
        lab.query_rows(sql)
    for _ in range(2):
        lab.run_sweep("optimizers=[mine]", "seeds=2", "rerun=[mine]")
        rows = lab.query_rows("SELECT optimizer, seed, score FROM runs ORDER BY 1, 2")
        assert [tuple(row.values()) for row in rows] == [("mine", 0, 90), ("mine", 1, 90), ("mine@1", 0, 10)]


def test_a_superseded_run_outside_the_launch_stays_unfinished(lab):
    lab.write_engine("mine", "server.evaluate('10')")
    lab.run_sweep("optimizers=[mine]", "seeds=2")
    lab.write_engine("mine", "server.evaluate('90')")
    assert "does not replace 1 superseded run" in lab.run_sweep("optimizers=[mine]", "rerun=[mine]").out
    assert ("number", "mine", 1, "interrupted") in list_runs(lab)


def test_a_rerun_may_name_engines_that_the_sweep_does_not_use(lab, monkeypatch):
    arguments = ["optimizers=[refine,gepa]", "budget.evals=3"]
    lab.run_sweep(*arguments)
    monkeypatch.setitem(versions.ENGINES, "gepa", versions.ENGINES["gepa"] + 1)
    call_count = count_new_calls(lab, *arguments, "rerun=[gepa,autoresearch,meta_harness]")
    runs = lab.read_runs()
    assert set(runs) == {"refine", "gepa", "gepa@1"} and call_count == runs["gepa"]["calls"]
    assert "did you mean refine" in lab.run_sweep(*arguments, "rerun=[refnie]", status=2).err
    assert (
        "add it to optimizers"
        in lab.run_sweep(*arguments, "optimizers=[gepa]", "rerun=[refine]", status=2).err
    )


def test_a_report_counts_each_call_of_an_extended_copy_once(lab):
    lab.run_sweep("optimizers=[zero_shot]")
    original = lab.out
    lab.out = extended = shutil.copytree(original, lab.directory / "extended")
    lab.run_sweep("optimizers=[zero_shot]", "seeds=3")
    lab.out = original
    lab.run_sweep("optimizers=[zero_shot]", "seeds=2")
    lab.out = independent = lab.directory / "independent"
    lab.run_sweep("optimizers=[zero_shot]")
    for sources in ([original, extended, independent], [extended, independent, original]):
        sweeps = terrarium.load(*sources).records.sweeps
        assert sum(sweep.billed_usd for sweep in sweeps) == pytest.approx(lab.endpoint.usd)
        assert sum(sweep.billed_tokens for sweep in sweeps) == lab.endpoint.tokens


def test_data_that_no_hash_covers_changes_a_task(lab):
    lab.write_task(evaluator=DATABASE_EVALUATOR)
    for name in ("one", "two"):
        lab.write_engine(name, "server.evaluate('5')")
    write_factor(lab, 1)
    lab.run_sweep("optimizers=[one]")
    log = lab.directory / "evaluations.log"
    log.write_text("")
    lab.run_sweep("optimizers=[one]")
    assert log.read_text() == ""
    lab.run_sweep("optimizers=[one]", "seeds=2")
    assert len(log.read_text()) == 2  # The probe, and the new run's final scoring.

    write_factor(lab, 10)
    ledger = (lab.out / "ledger.sqlite").read_bytes()
    refusal = lab.run_sweep("optimizers=[one,two]", status=2).err
    assert "tasks.number: a candidate that scored 5 now scores 50" in refusal and "rerun=[one]" in refusal
    assert (lab.out / "ledger.sqlite").read_bytes() == ledger
    lab.run_sweep("optimizers=[one]", "rerun=[one]")
    lab.run_sweep("optimizers=[one,two]")
    assert lab.query_rows("SELECT DISTINCT score FROM runs WHERE optimizer != 'one@1' AND seed=0") == [
        {"score": 50}
    ]


@pytest.mark.parametrize(
    "later_result",
    [
        "time.time() % 1",
        "0, {'verdict': 'time limit'}",
    ],
)
def test_noise_and_timeouts_are_not_changes(lab, later_result):
    evaluator = f"""
    import os, time

    def evaluate(candidate):
        return ({later_result}) if os.path.exists("../../later") else 5
    """
    lab.write_task(evaluator=evaluator)
    lab.run_sweep("optimizers=[zero_shot]")
    (lab.directory / "later").touch()
    lab.run_sweep("optimizers=[zero_shot]", "seeds=2")
    assert not lab.query_rows("SELECT * FROM revisions")


def test_the_check_for_changes_makes_no_paid_call(lab):
    evaluator = """
    import os, openai

    def evaluate(candidate):
        if not os.path.exists("../../later"):
            return 5
        messages = [{"role": "user", "content": "x"}]
        reply = openai.OpenAI().chat.completions.create(model="solver", messages=messages)
        return len(reply.choices[0].message.content or "")
    """
    lab.write_task(evaluator=evaluator)
    lab.run_sweep("optimizers=[zero_shot]")
    (lab.directory / "later").touch()
    assert "now scores 0" in lab.run_sweep("optimizers=[zero_shot]", "seeds=2", status=2).err
    assert len(lab.endpoint.requests) == 1
