"""--cfg, --config-dir, the order of arguments, and partial reports."""

from pathlib import Path

import pytest
import yaml

from tests.report.simulated import simulate_sweep
from tests.support.endpoint import KEY


def test_cfg_prints_settings_that_can_be_read_again_and_no_key(lab):
    arguments = [*lab.endpoint.arguments, "out=x/${model.provider}/\\${a}", "engines.gepa.t=${b}"]
    output = lab.run("sweep", "--cfg", *arguments).out
    assert yaml.safe_load(output)["out"].startswith("x/openai/")
    Path("again.yaml").write_text(output)
    assert lab.run("sweep", "--config", "again.yaml", "--cfg").out == output
    output = lab.run("sweep", *arguments, "--cfg", "model.name=${oc.env:OPENAI_API_KEY}").out
    assert KEY not in output and "<OPENAI_API_KEY>" in output and not lab.endpoint.requests


def test_options_and_settings_come_in_any_order(lab):
    lab.write_task()
    Path("a.yaml").write_text("stall: 3")
    result = lab.run(
        "optimize", "optimizer=gepa", "--config", "a.yaml", "number", "--cfg", "out=${optimizer}"
    )
    assert yaml.safe_load(result.out).items() >= {"stall": 3, "out": "gepa", "tasks": ["number"]}.items()


def test_list_shows_a_users_presets(lab):
    Path("c/model").mkdir(parents=True)
    Path("c/model/ours.yaml").write_text("# The lab's server.\nprovider: vllm\n")
    lines = [
        line.split(maxsplit=1) for line in lab.run("list", "--config-dir", "c", "models").out.split("\n")
    ]
    assert ["ours", "The lab's server."] in lines


def test_a_partial_report_leaves_the_full_one(lab):
    simulate_sweep(Path("one"), tasks=2, optimizers=["gepa", "refine"], evals=4)
    assert lab.run("report", "one", "quick=true").status == 0
    full = Path("one/leaderboard.csv").read_text()
    assert lab.run("report", "optimizers=[gepa]", "one", "quick=true", "accept_changes=true").status == 0
    partial = Path("one/partial-report/leaderboard.csv").read_text()
    assert "gepa" in partial and "refine" not in partial
    assert "would replace" in lab.run("report", "one", "optimizers=gepa", "out=./one").err
    assert "absent" in lab.run("report", "one", "tasks=[absent]").err
    assert "refine" in full and Path("one/leaderboard.csv").read_text() == full


@pytest.mark.parametrize("line", ["sweep --json", "report x --cfg", "sweep --config", "sweep --conf=x"])
def test_a_misused_option_is_named(lab, line):
    result = lab.run(*line.split())
    assert result.status == 2 and line.split()[-1] in result.err and result.err.count("\n") == 1
