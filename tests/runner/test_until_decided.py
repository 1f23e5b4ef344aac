import csv
import re
import signal

import numpy as np
import pytest

from terrarium import load
from tests.report.simulated import simulate_race
from tests.support.lab import wait_until
from tests.support.scripted_scores import configure_scores

# `weak` is eliminated at the first possible analysis; `close` needs more blocks.
RNG = np.random.default_rng(0)
SCORES = {
    "strong": RNG.uniform(80, 100, 24),
    "close": np.where(np.arange(24) % 5, 50.0, 85.0),
    "weak": RNG.uniform(0, 10, 24),
}
DECIDED = ("until=decided", "block=12")


def read_finished_runs(lab):
    rows = lab.query_rows("SELECT task, optimizer, seed, score FROM runs WHERE status != 'interrupted'")
    return sorted(tuple(row.values()) for row in rows)


def test_it_pauses_trailing_optimizers_stops_at_a_winner_and_resumes_to_the_same_decisions(lab):
    arguments = (*configure_scores(lab, SCORES), *DECIDED)
    out = lab.run_sweep(*arguments, "report=quick").out
    assert "at most 72 runs" in out
    assert "Expected in all: about $" in out
    assert "After 12 tasks, strong leads. Still in: strong and close. Paused: weak." in out
    assert "strong wins." in out
    expected_runs, bill, study = read_finished_runs(lab), lab.endpoint.usd, load(lab.out)
    board = study.leaderboard.set_index("optimizer")
    assert board["runs"].to_dict() == {"strong": 24, "close": 24, "weak": 12}
    assert len(lab.endpoint.billed) == 60
    assert list(board["stopped_early"]) == [False, False, True]
    ran = [int(task[1:]) for task, name, *_ in expected_runs if name == "weak"]
    lead = (SCORES["strong"] - SCORES["weak"])[ran].mean()
    assert board.at["weak", "behind_leader"] == pytest.approx(lead)
    assert study.comparisons.set_index(["a", "b"]).at[("strong", "weak"), "difference"] == pytest.approx(lead)
    assert "overstated" in str(study.verdict)
    assert not study.verdict.exploratory
    assert "stopped at 12" in study.table("leaderboard").to_markdown()
    assert len(study.figure("race").axes[0].lines) == 4

    lab.run_sweep("--config", lab.out, "budget.usd=0.01", arguments[1], f"model.base_url={lab.endpoint.url}")
    assert lab.endpoint.usd == bill
    assert load(lab.out, optimizers=["strong", "weak"]).verdict.headline == "strong wins (exploratory)."

    lab.out = lab.directory / "killed"
    process = lab.start(*lab.build_sweep_arguments(*arguments, "concurrency=1"))
    wait_until(lambda: len(lab.endpoint.billed) > 60 + 40)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert load(lab.out).verdict.winner is None
    assert "Provisional" in load(lab.out).verdict.headline
    lab.run_sweep(*arguments)
    assert read_finished_runs(lab) == expected_runs

    lab.run_sweep(*arguments, "margin=30")
    assert load(lab.out).verdict.exploratory


def test_with_few_tasks_it_adds_seeds_under_the_bills_cap(lab):
    scores = {"a": [lambda seed: 80 + seed % 20] * 2, "b": [lambda seed: seed % 20] * 2}
    arguments = (*configure_scores(lab, scores), "until=decided", "block=6")
    stopped = lab.run_sweep(*arguments, "max_bill_usd=0.03", status=1)
    assert "at most 144 runs" in stopped.out
    assert "Finishing takes at most max_bill_usd=" in stopped.err
    assert 0 < lab.endpoint.usd <= 0.03
    assert load(lab.out).verdict.winner_on_these_tasks is None
    lab.run_sweep(*arguments)
    verdict = load(lab.out).verdict
    assert (verdict.headline, verdict.winner) == ("a is best on these 2 tasks.", None)
    assert len(lab.endpoint.billed) < 60


def test_a_paused_engine_is_not_run_for_a_composition_that_shares_its_stage(lab):
    for index in range(2):
        lab.write_task(f"t{index}", bounds=[0, 100])
    lab.write_engine(
        "poor",
        "for turn in range(99):\n    server.complete(f'{turn}')\n    server.evaluate(f'0.{turn:02}')",
        ignores_cap=True,
    )
    lab.write_engine("rich", "server.evaluate('90')")
    lab.write_engine("near", "server.evaluate(str(60 if self.config.seed % 3 else 61))")
    arguments = (
        "optimizers=[poor,near,both]",
        "compositions.both={sequential: [poor, rich]}",
        "tasks=[t0,t1]",
    )
    lab.run_sweep(*arguments, "budget.evals=4", "until=decided", "block=10", "seeds=10")
    runs = {
        name: lab.query_value("SELECT COUNT(*) FROM runs WHERE optimizer=?", name)
        for name in ("poor", "both")
    }
    assert runs["poor"] < runs["both"]
    full_budget_query = (
        "SELECT COUNT(*) FROM stages WHERE engine='poor' AND json_extract(budget, '$.evals') = 4"
    )
    assert lab.query_value(full_budget_query) == runs["poor"]


def test_a_smaller_budget_is_ranked_on_the_same_runs_and_gets_no_verdict(tmp_path):
    study = load(simulate_race(tmp_path, tasks=48))
    [smaller] = study.smaller.values()
    large, small = (budget_study.leaderboard.set_index("optimizer") for budget_study in (study, smaller))
    assert large["runs"].nunique() > 1
    assert small["runs"].to_dict() == large["runs"].to_dict()
    assert small["stopped_early"].to_dict() == large["stopped_early"].to_dict()
    assert small["mean"].to_dict() == pytest.approx((100 - large["mean"]).to_dict())
    assert small.index[0] == "zero_shot"
    assert smaller.verdict.headline == "No verdict at this budget."


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["until=decided", "tasks=[number,loose]"], "no anchors for loose"),
        (["until=decided", "optimizers=[refine]"], "two optimizers or more"),
        (["until=decided", "seeds=3"], "could name no winner from 1 task and 3 seeds"),
        (["until=decided", "seeds=900", "block=1"], "set block=5"),
        (["margin=5"], "no effect without until=decided"),
        (["until=decided", "margin=100"], "margin"),
        (["until=soon"], "until"),
    ],
)
def test_a_design_that_cannot_work_is_refused_before_any_spend(lab, arguments, cause):
    lab.write_task()
    lab.write_task("loose", range=None)
    assert cause in lab.run_sweep("optimizers=[refine,best_of_n]", *arguments, status=2).err
    assert not lab.endpoint.requests


def test_a_winner_is_exploratory_once_the_sweep_has_grown_and_the_dry_run_learns_the_noise(lab):
    scores = {"a": [100, 98, 96, 100, 98, 96, 94], "b": [0] * 7}
    optimizers, all_tasks, budget = configure_scores(lab, scores)
    assert (
        "deviation of 37 points: the default"
        in lab.run_sweep(optimizers, all_tasks, budget, "dry_run=true").out
    )
    lab.run_sweep(optimizers, budget, "tasks=[t0,t1,t2,t3,t4,t5]")
    assert load(lab.out).verdict.headline == "a wins."
    assert lab.query_value("SELECT COUNT(*) FROM designs") == 1
    deviation = np.std(scores["a"][:6], ddof=1)
    output = lab.run_sweep(optimizers, all_tasks, budget).out
    assert f"deviation of {deviation:.3g} points: measured on 6 tasks" in output
    assert re.search(r"detects 10 points takes \d+ tasks with one seed: about \$0\.\d+", output)
    verdict = load(lab.out).verdict
    assert verdict.headline == "a wins (exploratory)."
    assert "until=decided" in verdict.sentences[0]


def test_a_rerun_makes_a_winner_exploratory_and_a_new_optimizer_does_not(lab):
    _, tasks, budget = configure_scores(lab, {"a": [100] * 6, "b": [5] * 6, "c": [0] * 6})
    lab.run_sweep("optimizers=[a,b]", tasks, budget)
    lab.run_sweep("optimizers=[c]", tasks, budget)
    assert load(lab.out).verdict.headline == "a wins."
    assert load(lab.out, optimizers=["a", "c"]).verdict.exploratory
    engine = lab.directory / "engines/a.py"
    engine.write_text(f"{engine.read_text()}REVISION = 2\n")
    lab.run_sweep("optimizers=[a]", "rerun=[a]", tasks, budget)
    assert load(lab.out).verdict.headline == "a wins (exploratory)."


def test_a_family_counts_as_one_task_also_in_the_csv(lab):
    lab.run_sweep(*configure_scores(lab, {"a": [90] * 6, "b": [50] * 6}, family="variants"), "report=quick")
    assert {row["family"] for row in csv.DictReader((lab.out / "runs.csv").open())} == {"variants"}
    for source in (lab.out, lab.out / "runs.csv"):
        assert load(source).verdict.winner is None
        assert "at least 6 task families" in str(load(source).verdict)


def test_with_a_margin_the_plan_does_not_promise_to_show_a_lead(lab):
    out = lab.run_sweep(*configure_scores(lab, SCORES), *DECIDED, "margin=20", "dry_run=true").out
    assert "is named as best or within the margin" in out and "detects a lead" not in out


def test_a_dry_run_loads_neither_pandas_nor_scipy(lab, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    out, err = lab.start(
        *lab.build_sweep_arguments(*configure_scores(lab, SCORES), *DECIDED, "dry_run=true")
    ).communicate()
    assert "This design detects a lead of" in out
    assert not re.search(r"\| +(pandas|scipy)$", err, re.MULTILINE)
    assert re.search(r"\| +numpy$", err, re.MULTILINE)


@pytest.mark.parametrize("rule", [("until=decided", "block=8"), ()])
def test_continuations_of_a_part_leave_the_verdict_as_it_was(lab, rule):
    lab.write_task("t0", bounds=[0, 100])
    lab.write_task("t1", bounds=[0, 100])
    lab.write_engine("high", "for turn in range(9):\n    server.evaluate(str(90 - turn))", ignores_cap=True)
    lab.write_engine("low", "for turn in range(9):\n    server.evaluate(str(20 - turn))", ignores_cap=True)
    common = ("optimizers=[high,low]", "budget.evals=[2,4]", "seeds=8")
    lab.run_sweep(*common, "tasks=[t0,t1]", "until=decided", "block=8")
    before = load(lab.out).verdict
    assert before.headline == "high is best on these 2 tasks."
    lab.run_sweep(*common, "tasks=[t1]", "continuations=true", *(rule or ["seeds=1"]))
    study = load(lab.out)
    assert study.verdict == before
    assert set(study.breakthroughs["task"]) == {"t1"}
    again = lab.run("sweep", "--config", lab.out, f"model.base_url={lab.endpoint.url}", "dry_run=true")
    assert "2 budgets = at most 64 runs" in again.out
