import numpy as np
import pytest

from terrarium import load
from tests.report.simulated import edit_ledger, simulate_sweep


def test_ties_share_wins_and_ranks(load_scores):
    study = load_scores({"a": [10, 50, 5], "b": [10, 50, 0], "c": [10, 20, 9]})
    leaderboard = study.leaderboard.set_index("optimizer")
    assert list(leaderboard["wins"]) == pytest.approx([5 / 6, 5 / 6, 4 / 3])
    assert list(leaderboard["mean_rank"]) == pytest.approx([5.5 / 3, 6.5 / 3, 2])
    assert "Shared wins: t0 (three-way tie) and t1 (two-way tie)." in study.notes


def test_rounding_in_a_sum_breaks_no_tie(load_scores):
    leaderboard = load_scores({"a": [[0.1, 0.2, 0.3]], "b": [[0.3, 0.2, 0.1]]}).leaderboard
    assert list(leaderboard["wins"]) == [0.5, 0.5]


def test_missing_cell_excludes_its_task_for_all_optimizers(load_scores):
    study = load_scores({"a": [40, 60, 0], "b": [30, 50, None], "c": [10, 20, 100]})
    assert list(study.leaderboard["mean"]) == [50, 40, 15]
    assert list(study.scores.query("task == 't2'")["result"]) == ["incomplete"] * 3
    assert "Provisional: 1 run is unfinished" in study.verdict.headline
    assert any("2 finished runs are left out" in note for note in study.notes)


def test_missing_seed_is_excluded_for_all_optimizers_and_tasks_keep_equal_weight(load_scores):
    study = load_scores({"a": [[10, 90], [50, 70]], "b": [[20, None], [40, 40]]})
    assert list(study.leaderboard["mean"]) == [35, 30]
    assert study.table("scores").rows[0] == ["t0", "10.0", "20.0 (incomplete)"]


def test_an_optimizer_with_no_result_is_listed_and_not_ranked(load_scores):
    study = load_scores({"a": [40, 60], "b": [30, 50], "late": [None, None]})
    assert list(study.leaderboard["mean"]) == pytest.approx([50, 40, np.nan], nan_ok=True)
    assert "Not ranked, having no finished run: late." in study.notes


def test_tasks_are_in_natural_order_and_close_means_get_more_decimals(load_scores):
    study = load_scores({"a": [99.712] * 11, "b": [99.745] * 11})
    assert [row[0] for row in study.table("scores").rows][-2:] == ["t9", "t10"]
    assert study.table("scores").rows[0][1:] == [row[1] for row in study.table("leaderboard").rows]
    assert study.table("scores").rows[0][1:] == ["99.745", "99.712"]


@pytest.fixture
def pair(tmp_path):
    directory = simulate_sweep(
        tmp_path, tasks=["one", "two"], optimizers=["gepa", "refine"], seeds=1, evals=10
    )
    edit_ledger(directory, "UPDATE runs SET score = IIF(optimizer = 'gepa', 0.6, 0.4)")
    return directory


def test_anchors_put_scores_on_one_scale(pair):
    edit_ledger(pair, "UPDATE tasks SET low = 0.4, high = 0.8 WHERE name = 'two'")
    assert list(load(pair).leaderboard["mean"]) == pytest.approx([55, 20])


def test_a_task_without_anchors_counts_in_ranks_only(pair):
    edit_ledger(pair, "UPDATE tasks SET low = NULL, high = NULL WHERE name = 'two'")
    edit_ledger(pair, "UPDATE runs SET score = 1e6 WHERE task = 'two' AND optimizer = 'refine'")
    leaderboard = load(pair).leaderboard
    assert leaderboard[["mean", "mean_rank", "wins"]].values.tolist() == [[60, 1.5, 1], [40, 1.5, 1]]


def test_with_no_anchors_at_all_ranks_decide(pair):
    edit_ledger(pair, "UPDATE tasks SET low = NULL, high = NULL")
    study = load(pair)
    assert study.leaderboard["mean"].isna().all()
    assert "gepa beats refine in 100% of runs" in str(study.verdict)


def test_failed_runs_and_invalid_answers_stay_in_the_mean(pair):
    edit_ledger(
        pair, "UPDATE runs SET status = 'failed', score = NULL WHERE task = 'two' AND optimizer = 'gepa'"
    )
    study = load(pair)
    assert study.leaderboard[["optimizer", "mean", "failed"]].values.tolist() == [
        ["refine", 40, 0],
        ["gepa", 30, 1],
    ]
    assert study.table("scores").rows[1] == ["two", "0.4000", "invalid"]


def test_auc_is_the_running_best_averaged_over_the_budget(pair):
    edit_ledger(pair, "DELETE FROM points")
    # No valid candidate for the first tenth of $2; the run ends early, at 80.
    for usd, score in ((0.2, 0.2), (1.0, 0.8), (1.5, 0.8)):
        edit_ledger(pair, "INSERT INTO points SELECT id, NULL, ?, 0, 0, 0, ? FROM runs", usd, score)
    assert list(load(pair).leaderboard["auc"]) == pytest.approx([0.4 * 20 + 0.5 * 80] * 2)
