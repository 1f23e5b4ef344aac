import re
import shutil

import numpy as np
import pytest

from terrarium import load
from tests.support.scripted_scores import ENGINE, configure_scores

TASKS = 24
SCORES = {"mine": [95] * TASKS, "first": [20] * TASKS, "second": [0] * TASKS}
CHALLENGE = ("until=decided", "block=8", "challenger=mine")


def resume_sweep(lab, *arguments):
    done = lab.run("sweep", "--config", lab.out, f"model.base_url={lab.endpoint.url}", *arguments)
    assert done.status == 0, done
    return done.out


def list_tasks(lab, optimizer):
    return {row["task"] for row in lab.query_rows("SELECT task FROM runs WHERE optimizer=?", optimizer)}


def test_after_a_fixed_grid_only_the_challenger_is_paid_for_and_a_new_version_gets_new_tasks(lab):
    arguments = configure_scores(lab, {name: scores * 2 for name, scores in SCORES.items()})
    lab.run_sweep(*arguments, "optimizers=[first,second]")
    stored_calls = len(lab.endpoint.billed)
    plan = resume_sweep(lab, *CHALLENGE, "dry_run=true")
    assert "96 of the rivals' 96 runs are stored." in plan
    assert "$0.48 of budgets" in plan
    assert re.search(
        r"Expected for this test: about \$0\.\d+ if mine leads every rival by [\d.]+ points", plan
    )
    assert "This design detects a lead of" in plan

    resume_sweep(lab, *CHALLENGE)
    study, first_tasks = load(lab.out), list_tasks(lab, "mine")
    assert (study.verdict.headline, study.verdict.winner) == ("mine beats first and second.", "mine")
    assert not study.verdict.exploratory
    assert len(lab.endpoint.billed) - stored_calls == len(first_tasks) < 48
    assert set(study.leaderboard["runs"]) == {len(first_tasks)}
    assert "0 left" in resume_sweep(lab)

    lab.write_engine("mine", f"{ENGINE}\nreturn None")
    assert "challenger number 2" in resume_sweep(lab, "rerun=[mine]")
    verdict = load(lab.out).verdict
    assert list_tasks(lab, "mine").isdisjoint(first_tasks)
    assert (verdict.winner, verdict.exploratory) == ("mine", False)
    assert "level 0.25%" in str(verdict)
    assert "0 left" in resume_sweep(lab, "rerun=[mine]")

    # A version under another name is another attempt, and its predecessor is no rival.
    lab.write_engine("mine3", ENGINE)
    plan = resume_sweep(lab, "challenger=mine3", "dry_run=true")
    assert "challenger number 3" in plan and "3 optimizers x 24 tasks" in plan


def test_after_a_decided_study_missing_baseline_runs_are_made_as_needed(lab):
    arguments = configure_scores(lab, SCORES | {"first": [70] * TASKS, "mine": [30] * TASKS})
    lab.run_sweep(*arguments, "optimizers=[first,second]", "until=decided", "block=8", "margin=60")
    stored_tasks = list_tasks(lab, "first")
    assert len(stored_tasks) < TASKS
    shutil.copytree(lab.out, lab.directory / "copy")

    out = resume_sweep(lab, "optimizers=[mine]", "challenger=mine")
    assert f"{2 * len(stored_tasks)} of the rivals' 48 runs are stored. The rest are made as needed" in out
    assert f"${(72 - 2 * len(stored_tasks)) / 100:.2f} of budgets" in out
    study = load(lab.out)
    assert (study.verdict.headline, study.verdict.winner) == ("mine is not shown to beat every rival.", None)
    assert "mine trails first by 40.0" in str(study.verdict)
    assert list(study.leaderboard["optimizer"]) == ["first", "mine", "second"]
    assert len(list_tasks(lab, "mine")) == 8
    assert list_tasks(lab, "first") == stored_tasks | list_tasks(lab, "mine")

    # Without `challenger`, a new optimizer joins the study.
    lab.out = lab.directory / "copy"
    resume_sweep(lab, "optimizers=[mine]")
    assert list(load(lab.out).leaderboard["optimizer"]) == ["first", "mine", "second"]
    assert "0 left" in resume_sweep(lab, "optimizers=[mine]")


def test_development_tasks_are_left_out_or_make_the_verdict_exploratory(lab):
    arguments = configure_scores(lab, SCORES)
    lab.run_sweep(*arguments, "optimizers=[mine]", "tasks=[t0,t1]")
    out = lab.run_sweep(*arguments, *CHALLENGE, "developed_on=[t2]").out
    assert "Left out: 3 tasks" in out
    study = load(lab.out)
    assert (study.verdict.winner, study.verdict.exploratory) == ("mine", False)
    assert {"t0", "t1", "t2"}.isdisjoint(study.runs.loc[study.runs["ranked"], "task"])

    lab.out = lab.directory / "picked"
    arguments = (*arguments, "optimizers=[mine,first]", f"tasks=[{','.join(f't{n}' for n in range(16))}]")
    lab.run_sweep(*arguments)
    lab.run_sweep(*arguments, *CHALLENGE)
    assert load(lab.out).verdict.headline == "mine beats first (exploratory)."


def test_with_few_tasks_a_challenger_runs_on_seeds_that_it_has_not_seen(lab):
    arguments = configure_scores(lab, {"mine": [90, 80], "first": [10, 0]})
    lab.run_sweep(*arguments, "optimizers=[mine]", "seeds=2")
    lab.run_sweep(*arguments, *CHALLENGE, "seeds=8")
    study = load(lab.out)
    assert study.verdict.headline == "mine beats first on these 2 tasks."
    assert np.min(study.runs.loc[study.runs["ranked"], "seed"]) == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["challenger=refine"], "no effect without until=decided"),
        (["until=decided", "challenger=refine", "optimizers=[refine]"], "--config DIR"),
        (["until=decided", "challenger=refin"], "refin"),
        (["until=decided", "challenger=refine", "developed_on=[other]"], "developed_on has 'other'"),
    ],
)
def test_an_invalid_challenge_is_refused_before_any_spend(lab, arguments, cause):
    assert cause in lab.run_sweep("optimizers=[refine,best_of_n]", *arguments, status=2).err
    assert not lab.endpoint.requests


def test_the_plan_uses_the_noise_and_the_bounds_that_tasks_declare(lab):
    leads = []
    for settings in ({"noise": 10}, {"noise": 10, "bounds": None}, {}):
        out = lab.run_sweep(*configure_scores(lab, SCORES, **settings), "dry_run=true").out
        assert ("deviation of 10 points: as the suite declares" in out) == bool(settings)
        assert ("scaled scores from -100 to 200" in out) == ("bounds" in settings)
        leads.append(float(re.search(r"detects a lead of ([\d.]+)", out)[1]))
    assert leads[0] < min(leads[1:])


def test_a_category_that_is_added_later_reaches_the_report_with_no_new_run(lab):
    scores = {"a": [90, 50], "b": [10, 20]}
    lab.run_sweep(*configure_scores(lab, scores))
    lab.run_sweep(*configure_scores(lab, scores, category="routing"))
    assert len(lab.endpoint.billed) == 4
    rows = load(lab.out).categories[["category", "optimizer", "mean"]].values.tolist()
    assert rows == [["routing", "a", 70], ["routing", "b", 15]]
