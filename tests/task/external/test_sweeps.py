"""Suites and packages, through the command line."""

import json
import logging

import pytest

import terrarium
from terrarium.sandbox import environments
from tests.support.endpoint import make_block
from tests.task.external.sample_tasks import OPENEVOLVE, SEED, SHINKA, make_openevolve_task

UNPROTECTABLE = make_openevolve_task("return {'combined_score': eval('program.pick(1)[0] * 1000')}")
SHELL = """
assert any(pin.startswith("scipy==") for pin in task.packages) and "numpy, scipy" in task.background
printed = server.shell("python3 -c 'import scipy; print(scipy.constants.kilo / 25)'", {}).output
server.evaluate(f"def f(): return {printed}")
"""
FILES = {"requirements.txt": "\ufeff# Numerics\r\nNumPy\r\n-r more.txt\r\n", "more.txt": "scipy"}
ARRAYS = """
from terrarium import call_python

def evaluate(candidate):
    return call_python("import scipy\\n" + candidate, "f", [[]])[0].value
"""


def test_a_directory_of_tasks_is_a_suite_that_reports_excluded_tasks(lab, write_files, caplog):
    write_files(OPENEVOLVE, "suite/packing/11")
    write_files(SHINKA, "suite/other")
    write_files(UNPROTECTABLE, "suite/exposed")
    write_files(OPENEVOLVE | {"evaluator.py": "import triton"}, "suite/kernel")
    write_files(OPENEVOLVE | {"evaluator.py": "open('weights.bin')"}, "suite/needs_data")
    lab.endpoint.script = lambda request: make_block(SEED.replace("0.25", "0.5"))
    arguments = ["tasks=[suite]", "optimizers=[zero_shot]", "suite.range=[0,1]"]
    with caplog.at_level(logging.WARNING):
        output = lab.run_sweep(*arguments).err + caplog.text
    for line in ("exposed: it cannot be protected", "kernel: it needs a GPU", "'weights.bin'"):
        assert line in output
    tables = "runs JOIN tasks ON tasks.name = task JOIN task_traits USING (name)"
    assert lab.query_rows(f"SELECT task, score, family, high FROM {tables} ORDER BY 1") == [
        {"task": "openevolve/packing/11", "score": 0.5, "family": "openevolve/packing", "high": 1},
        {"task": "shinka/other", "score": 0.5, "family": None, "high": 1},
    ]

    lab.run_sweep(*arguments, "suite.allow_unprotected=true")
    assert lab.query_rows("SELECT name FROM task_traits WHERE NOT protected") == [
        {"name": "openevolve/exposed"}
    ]
    report = " ".join(lab.run("report", lab.out).out.split())
    assert "100.0" in report  # The mean of 50, 50 and 200.
    assert "own process, and could have set their scores, on openevolve/exposed" in report
    assert "clipped to -100 or 200: zero_shot on openevolve/exposed (seed 0)" in report


def test_a_failure_keeps_its_reason_and_a_named_task_that_cannot_run_is_an_error(lab, write_files):
    directory = write_files(SHINKA | {"bad.py": SEED.replace("0.25", "7")}, "other")
    judged = json.loads(lab.run("judge", directory, directory / "bad.py", "--json").out)
    assert (judged["score"], judged["info"]["error"]) == (None, "out of range")
    write_files(UNPROTECTABLE, "exposed")
    assert "suite.allow_unprotected=true" in lab.run_sweep("tasks=[other,exposed]", status=2).err
    assert not lab.endpoint.billed


def test_packages_reach_the_shell_and_a_later_launch_keeps_the_recorded_versions(lab, monkeypatch):
    lab.write_task(evaluator=ARRAYS, seed="def f(): return 1", requirements="requirements.txt", files=FILES)
    lab.write_engine("shell", SHELL, uses_shell=True)
    lab.run_sweep("optimizers=[shell]")
    recorded = lab.query_value("SELECT pins FROM packages")
    pins = json.loads(recorded)
    assert [pin.partition("==")[0] for pin in pins] == ["numpy", "scipy"]

    monkeypatch.setattr(environments, "pin_requirements", lambda *_: ("numpy==0.0",))
    lab.run_sweep("optimizers=[shell]", "seeds=2")
    assert lab.query_value("SELECT pins FROM packages") == recorded
    assert lab.query_rows("SELECT status, score FROM runs") == [{"status": "done", "score": 40}] * 2


def test_the_python_api_takes_a_suite_with_its_settings(lab, write_files):
    write_files(UNPROTECTABLE, "suite/exposed")
    directory = write_files(OPENEVOLVE | {"evaluator.py": "open('weights.bin')"}, "suite/needs_data").parent
    lab.endpoint.script = lambda request: make_block(SEED)
    suite = {"range": [0, 1000], "allow_unprotected": True}
    study = terrarium.sweep(
        *lab.build_sweep_arguments("optimizers=[zero_shot]")[1:], tasks=[directory], suite=suite
    )
    assert list(study.runs["task"]) == ["openevolve/exposed"]
    assert list(study.leaderboard["mean"]) == [25]


def test_a_task_made_in_python_has_its_requirements(lab, write_files):
    def evaluate_candidate(candidate):
        return terrarium.call_python(candidate, "f", [[]])[0].value

    lab.endpoint.script = lambda request: make_block(
        "import scipy.constants\nf = lambda: scipy.constants.kilo"
    )
    file = write_files(FILES) / "requirements.txt"
    task = terrarium.make_task("f = lambda: 1", evaluator=evaluate_candidate, requirements=file)
    terrarium.sweep(*lab.build_sweep_arguments("optimizers=[zero_shot]")[1:], tasks=[task], report="none")
    assert lab.query_value("SELECT score FROM runs") == 1000
    assert "installed: numpy, scipy" in json.dumps(lab.endpoint.billed)
    assert "scipy==" in lab.query_value("SELECT pins FROM packages")
    with pytest.raises(terrarium.UsageError, match="requirements: 'numpy scipy' is not a requirement"):
        terrarium.make_task("", evaluator=evaluate_candidate, requirements="numpy scipy")


def test_the_report_names_an_answer_that_the_original_evaluator_scores_differently(lab, write_files):
    write_files(OPENEVOLVE, "packing")
    answer = "import sys\ndef pick(n): return [0.5 + 0.25 * ('evaluation_module' in sys.modules)] * n"
    lab.endpoint.script = lambda request: make_block(answer)
    lab.run_sweep("tasks=[packing]", "optimizers=[zero_shot]")
    assert lab.query_value("SELECT score FROM runs") == 0.5
    report = " ".join(lab.run("report", lab.out).out.split())
    assert "zero_shot on openevolve/packing (seed 0) scores 0.75 unprotected, and 0.5 protected" in report
