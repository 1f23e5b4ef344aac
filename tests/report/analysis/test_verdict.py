import pytest

from terrarium import load
from tests.report.simulated import NINE_OPTIMIZERS


def test_insignificant_lead_gives_no_winner_and_the_required_task_count(load_scores):
    verdict = load_scores(
        {"a": [60, 20, 70, 40, 55, 35, 80, 30], "b": [50, 40, 50, 45, 50, 30, 60, 33]}
    ).verdict
    assert (verdict.winner, verdict.headline) == (None, "No winner.")
    assert "a leads b by 4.0, which these 8 tasks cannot tell from chance" in str(verdict)
    assert "This design detects a lead of 6" in str(verdict)
    assert "A lead of 10 would take about 5" in str(verdict)
    assert "at least two seeds" in str(verdict)


@pytest.mark.parametrize(("tasks", "winner"), [(5, None), (6, "a")])
def test_a_winner_requires_six_tasks(load_scores, tasks, winner):
    verdict = load_scores({"a": [100] * tasks, "b": [0] * tasks}).verdict
    assert verdict.winner == winner
    assert ("Naming a winner takes at least 6" in str(verdict)) == (winner is None)


def test_the_leader_must_beat_every_rival_and_not_only_the_second(load_scores):
    study = load_scores({"a": [66] * 40, "second": [51] * 40, "erratic": [100, 0] * 20})
    assert study.comparisons["p_value"][0] < 0.01
    assert study.verdict.winner is None
    assert "a leads erratic" in str(study.verdict)


def test_a_small_steady_lead_on_few_tasks_does_not_rule_out_rare_crashes(load_scores):
    study = load_scores({"a": [60] * 10, "b": [57] * 10})
    assert study.comparisons["p_sign_flip"][0] < 0.01
    assert study.verdict.winner is None
    assert "rare scores anywhere from 0 to 100 could cancel it" in str(study.verdict)
    assert load_scores({"a": [60] * 130, "b": [57] * 130}).verdict.winner == "a"


def test_many_seeds_on_one_task_answer_only_for_that_task(load_scores):
    verdict = load_scores({"a": [[80, 82, 79, 85, 81] * 4], "b": [[50, 55, 48, 51, 56] * 4]}).verdict
    assert (verdict.winner, verdict.winner_on_these_tasks) == (None, "a")
    assert verdict.headline == "No overall winner, but a is best on this one task."


def test_tests_over_tasks_and_seeds_can_disagree(load_scores):
    verdict = load_scores(
        {"a": [[90, 91] * 3, [90, 92] * 3, [30, 31] * 3] * 2, "b": [[50, 52] * 3] * 6}
    ).verdict
    assert (verdict.headline, verdict.winner_on_these_tasks) == ("No overall winner.", "a")


def test_equal_scores_are_tied(load_scores):
    assert "a and b are level" in str(load_scores({"a": [0.1, 0.2, 0.3], "b": [0.3, 0.2, 0.1]}).verdict)


def test_planned_pairs_are_corrected_apart_from_the_exploratory_ones(load_scores):
    study = load_scores({name: [12 * position] * 48 for position, name in enumerate(NINE_OPTIMIZERS)})
    pairs = study.comparisons
    sizes = pairs.groupby("family").size().to_dict()
    assert sizes == {"omni vs its engine": 3, "engine vs baseline": 3, "exploratory": 30}
    first = pairs.sort_values("p_value").drop_duplicates("family").set_index("family")
    assert (first["p_holm"] / first["p_value"])[["engine vs baseline", "exploratory"]].tolist() == [6, 30]
    assert "omni-gepa beats gepa" in str(study.verdict)
    assert "meta_harness, autoresearch and gepa beat best_of_n" in str(study.verdict)


def test_the_omni_table_has_absolute_and_relative_gains_and_losses(load_scores):
    study = load_scores({"x": [30, 50], "omni-x": [45, 55], "y": [40, 60], "omni-y": [30, 50]})
    assert study.omni[["engine", "gain", "relative_gain"]].values.tolist() == [
        ["x", 10, 0.25],
        ["y", -10, -0.2],
    ]
    assert (study.omni["ci_low"] <= study.omni["gain"]).all()


def test_the_probability_of_improvement_counts_a_tie_as_half(load_scores):
    pair = load_scores({"a": [[9, 5], [9, 1]], "b": [[1, 5], [1, 2]]}).comparisons.iloc[0]
    assert pair["probability_of_improvement"] == 0.625


def test_the_tasks_needed_follow_the_noise_and_not_the_observed_lead(load_scores):
    noise = [30, -30] * 5
    pairs = [
        load_scores({"a": [50 + lead + offset for offset in noise], "b": [50] * 10}).comparisons
        for lead in (1, 15)
    ]
    assert pairs[0]["tasks_needed"][0] == pairs[1]["tasks_needed"][0] == pytest.approx(103, abs=5)


def test_a_provisional_report_names_no_winner(load_scores):
    verdict = load_scores({"a": [90] * 12, "b": [10] * 11 + [None]}).verdict
    assert (verdict.winner, verdict.winner_on_these_tasks) == (None, None)
    assert verdict.headline == "No winner yet. Provisional: 1 run is unfinished."


def test_a_large_family_weighs_as_much_as_one_task(tmp_path):
    lines = ["task,optimizer,seed,score,family"]
    lines += [
        f"v{index},{name},0,{score},big" for index in range(9) for name, score in (("a", 60), ("b", 50))
    ]
    lines += ["other,a,0,20,", "other,b,0,50,"]
    (tmp_path / "scores.csv").write_text("\n".join(lines))
    study = load(tmp_path / "scores.csv")
    assert study.leaderboard[["optimizer", "mean"]].values.tolist() == [["b", 50], ["a", 40]]
    assert study.comparisons.loc[0, ["difference", "p_value", "p_smallest"]].tolist() == [10, 1, 0.5]
