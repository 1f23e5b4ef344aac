import json
from pathlib import Path

import pytest

from tests.support.endpoint import KEY, make_block
from tests.support.lab import connect_to_served_run


def test_judge_scores_files_and_a_bad_one_is_a_result(lab):
    lab.write_task()
    Path("a=1.txt").write_text("41.5")
    Path("bad.txt").write_text("many")
    process = lab.run("judge", "number", "a=1.txt", "bad.txt", "--json")
    good, bad = map(json.loads, process.out.splitlines())
    assert (process.status, good) == (0, {"file": "a=1.txt", "score": 41.5, "info": {"hint": "higher"}})
    assert bad["score"] is None and "many" in bad["info"]["error"]
    assert lab.run("judge", "number", "absent.txt").status == 2


def run_optimize(lab, *arguments):
    lab.write_task(seed="10")
    process = lab.run(
        "optimize", "number", *lab.endpoint.arguments, "budget.usd=1", f"out={lab.out}", *arguments
    )
    return process.status, json.loads((lab.out / "result.json").read_text())


def test_optimize_writes_the_artifact_only_for_enough_gain(lab):
    lab.endpoint.script = lambda request: make_block(15)
    status, result = run_optimize(lab, "budget.evals=4", "limits.idle_calls=2")
    assert (status, result["baseline"], result["optimized"], result["improvement"]) == (0, 10, 15, 5)
    assert lab.run("judge", "number", lab.out / "best.txt").out.splitlines()[0].endswith(": 15")

    calls = len(lab.endpoint.requests)
    status, result = run_optimize(lab, "budget.evals=4", "limits.idle_calls=2", "min_improvement=6")
    assert (status, result["improvement"], len(lab.endpoint.requests)) == (1, 5, calls)
    assert not list(lab.out.glob("best.*"))


@pytest.mark.parametrize(
    ("setting", "reason", "evals"), [("stall=2", "stall", 4), ("stop_at_score=30", "target", 2)]
)
def test_optimize_ends_early(lab, setting, reason, evals):
    lab.endpoint.script = lambda request: make_block([20, 30, 5, 6, 99][len(lab.endpoint.requests) - 1])
    _, result = run_optimize(lab, "optimizer=refine", setting)
    assert (result["stop_reason"], result["evals"], result["optimized"]) == (reason, evals, 30)


def test_an_outside_optimizer_is_ranked_with_the_others(lab):
    lab.run_sweep("optimizers=[refine]", "budget.evals=2")
    process = lab.start(
        "serve", "number", *lab.build_sweep_arguments("budget.evals=2", "report=quick")[1:], "name=mine"
    )
    server = connect_to_served_run(process)
    server.evaluate("100")
    server.fetch("POST", "/finish", None)
    assert process.wait() == 0, process.communicate()
    process.communicate()
    rows = (lab.out / "leaderboard.csv").read_text().splitlines()
    assert [row.split(",")[0] for row in rows[1:]] == ["mine", "refine"]


def test_a_dry_run_prints_the_maximum_cost_and_writes_nothing(lab):
    out = lab.run_sweep("dry_run=true", "experiment=omni_study", "budget.usd=20").out
    assert "at most $132.00" in out and "about $75.00" in out
    assert not lab.endpoint.requests and not lab.out.exists()


def test_list_shows_what_can_be_named_and_what_is_broken(lab):
    lab.write_task()
    lab.write_engine("mine")
    Path("engines/broken.py").write_text("from absent_package import register_engine")
    out = lab.run("list").out
    names = {line.split()[0] for line in out.splitlines() if line.startswith("  ")}
    assert names >= {"number", "circle_packing", "algorithmic", "gepa", "omni-mine", "race", "anthropic"}
    assert "absent_package" in out


def test_doctor_calls_the_model_only_with_the_call_flag(lab, monkeypatch):
    arguments = ["doctor", *lab.endpoint.arguments, "sandbox=bubblewrap"]
    assert (lab.run(*arguments).status, len(lab.endpoint.requests)) == (0, 0)
    assert (lab.run(*arguments, "--call").status, len(lab.endpoint.requests)) == (0, 1)
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}-wrong")
    process = lab.run(*arguments, "--call")
    assert process.status == 1 and "FAIL call" in process.out and KEY not in process.out
