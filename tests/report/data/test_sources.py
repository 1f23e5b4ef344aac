import pytest
from pandas.testing import assert_frame_equal

from terrarium import UsageError, load
from tests.report.simulated import edit_ledger, simulate_sweep

SMALL = {"tasks": 2, "seeds": 2, "evals": 4}


def test_merged_sweeps_equal_one_sweep_of_them_all(tmp_path):
    combined = load(
        simulate_sweep(tmp_path / "whole", optimizers=["gepa", "omni-gepa", "refine"], forks=True, **SMALL)
    )
    one = simulate_sweep(tmp_path / "one", optimizers=["refine", "gepa"], forks=True, **SMALL)
    other = simulate_sweep(tmp_path / "other", optimizers=["omni-gepa"], **SMALL)
    for name in ("runs", "leaderboard", "comparisons", "curves", "breakthroughs"):
        assert_frame_equal(getattr(load(other, one), name), getattr(combined, name))


def test_a_repeated_run_counts_once_from_the_first_sweep_that_finished_it(tmp_path):
    one, other = (simulate_sweep(tmp_path / name, optimizers=["gepa"], **SMALL) for name in "ab")
    edit_ledger(one, "UPDATE runs SET score = 0.1, status = IIF(seed, 'interrupted', 'done')")
    edit_ledger(other, "UPDATE runs SET score = 0.9")
    study = load(one, other, one / "ledger.sqlite")
    assert list(study.runs["score"]) == [0.1, 0.9] * 2
    assert any("2 runs also finished" in note for note in study.notes)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("settings SET json = json_set(json, '$.name', 'other') WHERE name = 'model'", "model.name"),
        ("settings SET json = json_set(json, '$.usd', 5) WHERE name = 'budget'", "budget.usd is 0.8"),
        ("settings SET json = json_set(json, '$.input', 1) WHERE name = 'prices'", "prices.input"),
        ("settings SET name = 'stall', json = '3' WHERE name = 'prices'", "stall is null"),
        ("tasks SET version = 'v2'", 'tasks.task000.version is "v1"'),
        ("""optimizers SET definition = json_set(definition, '$.options.k', 3)""", "optimizers.gepa.options"),
    ],
)
def test_incompatible_sweeps_are_not_ranked_together(tmp_path, change, cause):
    one, other = (simulate_sweep(tmp_path / name, optimizers=["gepa"], **SMALL) for name in "ab")
    edit_ledger(other, f"UPDATE {change}")
    with pytest.raises(UsageError, match=cause):
        load(one, other)


def test_invalid_source_is_reported(tmp_path):
    sweep = simulate_sweep(tmp_path / "sweep", optimizers=["gepa"], **SMALL)
    (tmp_path / "scores.csv").write_text("task,optimizer,seed,score\nt,a,0,1\n")
    for sources, cause in [
        ([], "expected a sweep's directory"),
        ([tmp_path / "absent"], "does not exist"),
        ([tmp_path], "has no ledger.sqlite"),
        ([sweep, tmp_path / "scores.csv"], "a CSV names no model"),
    ]:
        with pytest.raises(UsageError, match=cause):
            load(*sources)
