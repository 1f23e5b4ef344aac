"""Paid runs survive edits and upgrades, and runs of different versions are never pooled silently."""

import os
import shutil
import sys
import time
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import terrarium
from terrarium import UsageError, versions
from terrarium.registry import find_engines
from terrarium.runner.planning.engine_spec import EngineSpec
from tests.support.lab import NUMBER
from tests.support.pages import ROOT

HALF_DONE = ROOT / "tests/ledger/half-done-0.1.0.sqlite"
MODEL = {"provider": "openai", "price": {"input": 1, "output": 10}}


def read_notes(*sources, **options):
    return " ".join(terrarium.load(*sources, **options).notes)


def write_old_file(path, text):
    """Write a file that is older than the next launch."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (time.time() - 5,) * 2)


def test_built_in_engines_have_their_declared_versions():
    ready = find_engines().ready
    assert EngineSpec.from_registration(ready["refine"]).version == str(versions.ENGINES["refine"])
    assert EngineSpec.from_registration(ready["gepa"]).version == f"{versions.ENGINES['gepa']}, gepa 0.1.4"


def test_an_edited_engine_is_rerun_and_the_baselines_are_paid_for_once(lab):
    def write_engine(mark):
        body = f"for n in range(99): server.evaluate(server.complete(f'{mark} {{n}}').text.strip('`\\n'))"
        lab.write_engine("mine", body)

    arguments = [
        "optimizers=[zero_shot,best_of_n,refine,mine,omni-mine]",
        "budget.evals=8",
        "sandbox=bubblewrap",
    ]
    write_engine("first")
    lab.run_sweep(*arguments)
    before, paid = lab.read_runs(), len(lab.endpoint.billed)
    write_engine("second")
    refusal = lab.run_sweep(*arguments, status=2).err
    assert refusal.index("rerun=[mine]") < refusal.index("accept_changes=true") < refusal.index("out=DIR")
    assert (
        "omni-mine in optimizers="
        in lab.run_sweep(*arguments, "optimizers=[mine]", "rerun=[mine]", status=2).err
    )
    assert "mine and omni-mine again" in lab.run_sweep(*arguments, "rerun=[mine]", "dry_run=true").out
    assert lab.read_runs() == before and len(lab.endpoint.billed) == paid

    lab.run_sweep(*arguments, "rerun=[mine]")
    again = lab.endpoint.billed[paid:]
    assert len(again) >= 10 and all(
        request["messages"][0]["content"].startswith("second") for request in again
    )
    after = lab.read_runs()
    assert after["mine@1"] == before["mine"] | {"optimizer": "mine@1"} and after["refine"] == before["refine"]
    assert set(terrarium.load(lab.out).leaderboard["optimizer"]) == set(before)
    assert "mine@1 and omni-mine@1" in read_notes(lab.out)
    both = terrarium.load(lab.out, optimizers=["mine", "mine@1"])
    assert set(both.leaderboard["optimizer"]) == {"mine", "mine@1"} and "engines.mine" in str(both.notes)
    assert lab.run("report", lab.out, "optimizers=[mine,mine@1]", "tasks=[number]").status == 0

    paid = len(lab.endpoint.billed)
    assert "those runs are kept" in lab.run_sweep(*arguments, "rerun=[mine]").out
    assert len(lab.endpoint.billed) == paid


def test_an_unchanged_optimizer_is_not_rerun_and_a_changed_composition_is(lab):
    lab.write_engine("sampler")
    arguments = [
        "optimizers=[sampler,pair]",
        "compositions.pair.sequential=[sampler,sampler]",
        "budget.evals=2",
    ]
    lab.run_sweep(*arguments)
    before, paid = lab.read_runs(), len(lab.endpoint.billed)
    assert lab.run_sweep(*arguments, "rerun=[sampler,pair]").out.count("those runs are kept") == 2
    assert lab.read_runs() == before and len(lab.endpoint.billed) == paid
    arguments.append("compositions.pair.sequential=[sampler,zero_shot]")
    for _ in range(2):
        lab.run_sweep(*arguments, "rerun=[pair]")
        assert set(lab.read_runs()) == {"sampler", "pair", "pair@1"} and len(lab.endpoint.billed) == paid + 1


def test_an_engines_helper_modules_and_data_load_and_count(lab):
    directory = lab.directory / "engines"
    write_old_file(directory / "tuning.py", "START = 10\n")
    write_old_file(directory / "late/step.py", "STEP = 1\n")
    write_old_file(directory / "first.txt", "5")
    write_old_file(directory / "offset.txt", "0")
    body = """
    from late.step import STEP
    server.evaluate(str(tuning.START + STEP + FIRST + int(open("engines/offset.txt").read())))
    """
    file = lab.write_engine("mine", body)
    file.write_text(f"import tuning\nFIRST = int(open('engines/first.txt').read())\n{file.read_text()}")
    lab.run_sweep("optimizers=[mine]")
    assert lab.read_runs()["mine"]["score"] == 16
    write_old_file(directory / "tuning.py", '"""Constants."""\n# Ten works best.\nSTART = (\n    10\n)\n')
    lab.run_sweep("optimizers=[mine]", "seeds=2")
    for name, edit in {
        "tuning.py": "START = 11",
        "late/step.py": "STEP = 2",
        "first.txt": "6",
        "offset.txt": "1",
    }.items():
        original = (directory / name).read_text()
        write_old_file(directory / name, edit)
        assert "rerun=[mine]" in lab.run_sweep("optimizers=[mine]", "seeds=3", status=2).err
        write_old_file(directory / name, original)
    lab.run_sweep("optimizers=[mine]", "seeds=3")


def test_helpers_of_one_name_beside_two_plugins_are_isolated(lab):
    for number in (1, 2):
        write_old_file(lab.directory / f"p{number}/shared.py", f"VALUE = {number}")
        file = lab.write_engine(f"e{number}", "import shared\nserver.evaluate(str(shared.VALUE))")
        write_old_file(lab.directory / f"p{number}/e.py", f"import shared\n{file.read_text()}")
        file.unlink()
    lab.run_sweep("plugins=[p1/e.py,p2/e.py]", "optimizers=[e1,e2]")
    assert [run["score"] for run in lab.read_runs().values()] == [1, 2]


def test_an_engine_file_that_is_repaired_in_a_notebook_loads(lab):
    file = lab.write_engine("mine")
    good = file.read_text()
    file.write_text(good + "1 / 0\n")
    assert "ZeroDivisionError" in find_engines().unavailable["mine"]
    file.write_text(good + "1 / 1\n")
    assert "mine" in find_engines().ready


def test_a_task_changes_with_the_data_that_it_reads_anywhere(lab):
    evaluator = """
    from pathlib import Path

    def evaluate(candidate):
        open("calls.txt", "a").write("x")
        return int(candidate) * int(Path("solutions/scale").read_text()) + int(open("../../bias").read())
    """
    directory = lab.write_task(evaluator=evaluator, range=None)
    write_old_file(scale := directory / "solutions/scale", "1")
    write_old_file(bias := lab.directory / "bias", "1000")
    arguments = ["optimizers=[zero_shot]"]
    lab.run_sweep(*arguments)
    write_old_file(directory / "solutions/1_mine.txt", "7")
    lab.run_sweep(*arguments, "seeds=2")
    write_old_file(scale, "2")
    assert "solutions/scale, which tasks.number reads" in lab.run_sweep(*arguments, status=2).err
    write_old_file(scale, "1")
    write_old_file(bias, "0")
    assert "../../bias" in lab.run_sweep(*arguments, "seeds=3", status=2).err
    lab.run_sweep(*arguments, "seeds=3", "accept_changes=true")
    assert [row["start_score"] for row in lab.query_rows("SELECT * FROM runs")] == [1000, 1000, 0]
    assert lab.query_rows("SELECT * FROM runs")[-1]["selection_score"] < 100
    assert "../../bias" in read_notes(lab.out)
    lab.run_sweep(*arguments, "seeds=4")
    assert str(lab.directory).encode() not in (lab.out / "ledger.sqlite").read_bytes()


@pytest.mark.parametrize("part", ["TOOLKIT", "RULES", "JUDGE"])
def test_a_builtin_version_change_is_refused_or_marked_when_extending_and_merging(lab, monkeypatch, part):
    lab.run_sweep("optimizers=[zero_shot]")
    old = shutil.copytree(lab.out, lab.directory / "old")
    shutil.copytree(lab.out, lab.directory / "rerun")
    monkeypatch.setattr(versions, part, getattr(versions, part) + 1)
    arguments = ["optimizers=[refine]"]
    lab.endpoint.script = lambda request: "```\n5\n```"
    refusal = lab.run_sweep(*arguments, status=2).err
    assert part.lower() in refusal and "written by Terrarium 0." in refusal
    lab.run_sweep(*arguments, "accept_changes=true")
    assert part.lower() in read_notes(lab.out)

    lab.out = lab.directory / "rerun"
    lab.run_sweep("optimizers=[zero_shot]", "rerun=[zero_shot]")
    assert "accept_changes" not in read_notes(lab.out) and lab.read_runs()["zero_shot"]["score"] == 5
    with pytest.raises(UsageError, match=f"{part.lower()}.*accept_changes=true"):
        terrarium.load(old, lab.out)
    assert part.lower() in read_notes(old, lab.out, accept_changes=True)


def test_a_change_of_the_judge_is_named_once_for_all_tasks(lab, monkeypatch):
    lab.write_task()
    lab.write_task("other", seed="1")
    arguments = ["optimizers=[zero_shot]", "tasks=[number,other]"]
    lab.run_sweep(*arguments)
    monkeypatch.setattr(versions, "JUDGE", versions.JUDGE + 1)
    assert lab.run_sweep(*arguments, status=2).err.count("judge.version") == 1
    lab.run_sweep(*arguments, "accept_changes=true")
    assert read_notes(lab.out).count("judge.version") == 1


def test_a_change_of_the_scorers_concerns_only_prompt_tasks(lab, monkeypatch):
    lab.write_task()
    write_old_file(
        lab.directory / "tasks/quiz/task.yaml", "objective: x\nprompt: Say.\nscorer: exact\ntrain: c.csv"
    )
    write_old_file(lab.directory / "tasks/quiz/c.csv", "input,expected\na,b\n")
    lab.run_sweep("optimizers=[zero_shot]", "tasks=[number,quiz]")
    monkeypatch.setattr(versions, "SCORERS", versions.SCORERS + 1)
    lab.run_sweep("optimizers=[zero_shot]")
    assert "scorers.version" in lab.run_sweep("optimizers=[zero_shot]", "tasks=[quiz]", status=2).err


def test_the_api_notices_other_rows_and_other_captured_data(lab, monkeypatch):
    write_old_file(
        lab.directory / "my_rows.py", "class Row:\n    def __init__(self, n):\n        self.n = n\n"
    )
    monkeypatch.syspath_prepend(lab.directory)
    monkeypatch.delitem(sys.modules, "my_rows", raising=False)
    from my_rows import Row

    def run_optimizer(rows, weight):
        frame = pd.DataFrame({"weight": [weight]})
        config = terrarium.OptimizeAnythingConfig("zero_shot", 1, 1, output_dir=lab.out)
        evaluator = lambda text, row: float(text) * row.n * frame["weight"][0]  # noqa: E731
        return terrarium.optimize_anything("0", evaluator=evaluator, dataset=rows, config=config, model=MODEL)

    assert run_optimizer([Row(1)], 2).best_score == run_optimizer([Row(1)], 2).best_score
    for rows, weight in ([Row(100)], 2), ([Row(1)], 3):
        with pytest.raises(UsageError, match="its code or its data has changed"):
            run_optimizer(rows, weight)


def test_a_sweep_that_release_010_left_half_done_is_reported_finished_and_extended(lab):
    lab.write_task(evaluator=NUMBER)
    lab.write_engine("sampler", ignores_cap=True)
    lab.out.mkdir()
    ledger = Path(shutil.copy(HALF_DONE, lab.out / "ledger.sqlite"))
    arguments = [
        "optimizers=[refine,gepa,sampler,omni-sampler]",
        "budget.evals=8",
        "sandbox=bubblewrap",
        "seeds=2",
    ]
    assert lab.run("report", lab.out, "quick=true").status == 0
    assert Counter(terrarium.load(lab.out).runs["status"]) == {"done": 5, "interrupted": 3}
    assert "accept_changes=true" in lab.run_sweep(*arguments, status=2).err
    assert ledger.read_bytes() == HALF_DONE.read_bytes()

    finished = "SELECT optimizer, seed, score, usd, calls FROM runs WHERE status='done' AND id <= 5"
    replies = "SELECT json ->> 'id' AS id FROM calls JOIN documents ON documents.id = reply"
    before, answered = lab.query_rows(finished), {row["id"] for row in lab.query_rows(replies)}
    lab.run_sweep(*arguments, "accept_changes=true")
    lab.run_sweep(*arguments, "seeds=3", "optimizers=[refine,gepa,sampler,omni-sampler,zero_shot]")
    assert lab.query_rows(finished) == before and len(before) == 5
    assert not answered & {f"chatcmpl-{request['seed']}" for request in lab.endpoint.billed}
    study = terrarium.load(lab.out)
    assert Counter(study.runs["status"]) == {"done": 15} and "accept_changes" in " ".join(study.notes)
