"""Tests of reading ledgers that real sweeps wrote."""

import pytest

from terrarium import load
from terrarium.report.analysis import notes
from tests.report.hostile import OPTIMIZERS
from tests.support.endpoint import ScriptedReply, make_number_reply


def test_bill_matches_the_endpoint_and_shared_stages_are_charged_in_full(finished_lab):
    study = load(finished_lab.out)
    assert study.records.sweeps[0].billed_usd == pytest.approx(finished_lab.endpoint.usd)
    charged = {
        row["optimizer"]: row["usd"] for row in finished_lab.query_rows("SELECT optimizer, usd FROM runs")
    }
    assert study.leaderboard.set_index("optimizer")["usd"].to_dict() == charged


def test_every_curve_ends_at_its_runs_score_and_spend(finished_lab):
    study = load(finished_lab.out)
    ends = study.curves.query("kind == 'run'").groupby("optimizer").last()
    runs = study.runs.set_index("optimizer")
    assert sorted(ends.index) == sorted(OPTIMIZERS)
    assert list(ends["score"]) == list(runs["selection_score"])
    assert list(ends["evals"]) == list(runs["evals"])


def test_forks_come_with_both_controls_and_omni_is_marked(finished_lab):
    table = load(finished_lab.out).breakthroughs
    assert list(table.query("optimizer == 'omni-gepa'")["kind"]) == ["omni"]
    plateaued = table[table["kind"].isin(["stay", "restart", "continuation"])].groupby("optimizer")
    assert len(plateaued)
    for _, forks in plateaued:
        assert set(forks["kind"]) == {"stay", "restart", "continuation"}
        assert forks["plateau_score"].nunique() == 1


def test_only_faulty_runs_are_flagged(finished_lab):
    records = load(finished_lab.out).records
    flags = dict(zip(records.runs["optimizer"], notes.format_run_flags(records), strict=True))
    assert {name: flag for name, flag in flags.items() if flag} == {"crash": "failed", "mute": "no proposal"}


def test_an_interrupted_sweep_is_provisional_and_resumes_to_the_same_tables(lab):
    def read_tables(directory):
        return {
            path.name: path.read_bytes() for path in [*directory.glob("*.csv"), *directory.glob("tables/*")]
        }

    arguments = [
        "optimizers=[refine,best_of_n]",
        "seeds=2",
        "budget.evals=6",
        "concurrency=1",
        "report=quick",
    ]
    lab.endpoint.script = lambda request: (
        make_number_reply(request) if len(lab.endpoint.billed) < 15 else ScriptedReply(status=401)
    )
    lab.run_sweep(*arguments, status=1)
    assert "Provisional" in load(lab.out).verdict.headline
    assert "Provisional" in (lab.out / "report.html").read_text()

    lab.endpoint.script = make_number_reply
    lab.run_sweep(*arguments)
    lab.run_sweep(*arguments, "concurrency=4", "out=whole")
    assert read_tables(lab.out) == read_tables(lab.directory / "whole")
    assert "Provisional" not in (lab.out / "report.html").read_text()
