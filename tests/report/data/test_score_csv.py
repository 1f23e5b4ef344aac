import pytest
from pandas.testing import assert_frame_equal

from terrarium import UsageError, load
from tests.report.simulated import edit_ledger, simulate_sweep

HEADER = "task,optimizer,seed,score\n"


def load_csv(directory, text):
    (directory / "given.csv").write_bytes(text.encode())
    return load(directory / "given.csv")


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "P1,a,0,54.5\nP1,b,0,7",
        "\ufeffTask,Optimizer,Seed,Score\r\nP1,a,0,54.5\r\n,,,\r\nP1,b,0,7\r\n",
        "Results, final\n\ntask;optimizer;seed;score\nP1;a;0;54,5\nP1;b;0;7\n",
        "score\tnote\tseed\toptimizer\ttask\n54.50%\tgood\t0.0\ta\tP1\n7e0\t\t0\tb\tP1\n",
        "task, optimizer, seed, score\nP1, b, 0, 7\nP1 , a, 0, 54.5\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text):
    runs = load_csv(tmp_path, text).runs[["task", "optimizer", "seed", "score"]]
    assert runs.values.tolist() == [["P1", "a", 0, 54.5], ["P1", "b", 0, 7]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("task,optimizer,score\nP1,a,3", "no column named seed"),
        (HEADER, "no scores"),
        (HEADER + "P1,a,0,high", "line 2: the score 'high' is not a number"),
        (HEADER + "P1,a,0,1e999", "not a number"),
        (HEADER + "P1,a,0.5,3", "expected an integer"),
        (HEADER + "P1,,0,3", "the optimizer is empty"),
        (HEADER + 'P1,a,0,"1,234"', "thousands or decimals"),
        (HEADER + "P1,a,0,3\nP1,a,0,4", "line 3: .* is already at .*line 2"),
        (HEADER + "P1,gepa,0,3\nP2,GEPA,0,4", "differs only in case"),
    ],
)
def test_invalid_or_ambiguous_input_is_reported(tmp_path, text, cause):
    with pytest.raises(UsageError, match=cause):
        load_csv(tmp_path, text)


def test_runs_csv_reproduces_the_leaderboard(tmp_path):
    directory = simulate_sweep(tmp_path, evals=4)
    edit_ledger(directory, "UPDATE tasks SET low = NULL, high = NULL WHERE name = 'task001'")
    load(directory).write(directory, quick=True)
    columns = ["optimizer", "mean", "ci_low", "mean_rank", "wins"]
    assert_frame_equal(
        load(directory / "runs.csv").leaderboard[columns], load(directory).leaderboard[columns]
    )


def test_a_name_is_the_same_in_both_unicode_forms(tmp_path):
    study = load_csv(tmp_path, HEADER + "P1,caf\u00e9,0,1\nP2,cafe\u0301,0,2\n")
    assert list(study.runs["optimizer"]) == ["caf\u00e9"] * 2


@pytest.mark.parametrize("missing", ["NA", "NaN", "nan", "#N/A", "<NA>"])
def test_a_missing_score_is_a_missing_run(tmp_path, missing):
    text = HEADER + "P1,a,0,1\nP1,a,1,{}\nP1,b,0,2\n"
    assert_frame_equal(
        load_csv(tmp_path, text.format(missing)).runs, load_csv(tmp_path, text.format("")).runs
    )


def test_scores_may_be_in_parquet(tmp_path):
    runs = load_csv(tmp_path, HEADER + "P1,a,0,1.5\nP1,a,1,\nP1,b,0,2\n").runs
    runs[["task", "optimizer", "seed", "score"]].to_parquet(tmp_path / "scores.parquet")
    assert_frame_equal(load(tmp_path / "scores.parquet").runs, runs)
