"""Concurrent evaluations of a Python task do not see each other's files."""

from pathlib import Path
from tempfile import gettempdir

import pytest

YAML = "objective: Win.\nevaluator: evaluate.py\n"
EVALUATOR = """
import {module}, time
from pathlib import Path

def evaluate(candidate):
    path = {path}
    if candidate == "0":
        return 0
    {write}
    time.sleep(0.05)
    return float(Path(path).read_text())
"""
ENGINE = """
with ThreadPoolExecutor(6) as threads:
    list(threads.map(server.evaluate, "123456"))
"""
WRITERS = {
    "os": "Path(path).write_text(candidate)",
    "subprocess": "subprocess.run(f'echo {candidate} > {path}', shell=True)",
}


@pytest.mark.parametrize(
    ("module", "path"),
    [
        ("os", "'settings.txt'"),
        ("subprocess", "'settings.txt'"),
        ("os", "Path(__file__).with_name('settings.txt')"),
        ("subprocess", "Path(__file__).with_name('new.txt')"),
        ("subprocess", "Path(__file__).parents[2] / 'outside.txt'"),
    ],
)
def test_concurrent_evaluations_that_write_one_file_get_their_own_scores(lab, module, path):
    evaluator = EVALUATOR.format(module=module, path=path, write=WRITERS[module])
    lab.write_task(evaluator=evaluator, files={"settings.txt": "0"})
    lab.write_engine("burst", ENGINE)
    lab.run_sweep("optimizers=[burst]", "workers=3")
    rows = lab.query_rows("SELECT json, score FROM evaluations JOIN documents ON documents.id = candidate")
    assert {(row["json"], row["score"]) for row in rows} == {(f'"{number}"', number) for number in range(7)}


def test_each_evaluation_starts_from_the_tasks_own_files(load_task, write_files):
    write_files({"bonus": "100"}, "shared")
    code = """
import os
from pathlib import Path
def evaluate(candidate):
    score = int(Path("data/n").read_text()) + int(Path("../shared/bonus").read_text()) + os.path.exists("new")
    Path("data/n").write_text("9"), Path("new").touch(), os.remove("removed")
    return score + len(os.listdir("many"))
"""
    many_files = {f"many/{index}": "" for index in range(300)}
    spec = load_task(YAML, {"evaluate.py": code, "data/n": "1", "removed": "", **many_files})
    assert [spec.evaluator("", None) for _ in range(2)] == [401, 401]
    assert (spec.base / "data/n").read_text() == "1" and not (spec.base / "new").exists()
    assert not list(spec.base.parent.glob(".*"))


def test_an_example_may_name_a_file_outside_the_task(load_task, write_files):
    write_files({"bonus": "100"}, "shared")
    code = "def evaluate(candidate, example):\n    return int(open(example['path']).read())"
    spec = load_task(YAML + "train: t.csv", {"evaluate.py": code, "t.csv": "path\n../shared/bonus\n"})
    assert spec.evaluator("", spec.train[0]) == 100


def test_evaluations_with_private_files_still_run_at_once(lab):
    evaluator = f"""
import subprocess, tempfile, time
from pathlib import Path
def evaluate(candidate):
    subprocess.run("echo 1 > settings.txt", shell=True)
    with tempfile.TemporaryDirectory(dir={gettempdir()!r}) as directory:
        Path(directory, "input").write_text(candidate)
        arrivals = Path({str(lab.directory)!r})
        (arrivals / f"arrived-{{candidate}}").mkdir(exist_ok=True)
        deadline = time.monotonic() + 30
        while candidate != "0" and len(list(arrivals.glob("arrived-*"))) < 3:
            assert time.monotonic() < deadline
            time.sleep(0.01)
    return float(candidate)
"""
    lab.write_task(evaluator=evaluator)
    lab.write_engine("burst", ENGINE)
    lab.run_sweep("optimizers=[burst]", "workers=2")
    assert lab.query_value("SELECT COUNT(*) FROM evaluations WHERE state != 'scored'") == 0


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_an_evaluator_may_pass_its_own_function_to_a_process_pool(lab, method):
    evaluator = f"""
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
import helper

def scale(number):
    return helper.FACTOR * number

def evaluate(candidate):
    with ProcessPoolExecutor(1, multiprocessing.get_context({method!r})) as pool:
        return pool.submit(scale, float(candidate)).result()
"""
    directory = lab.write_task(evaluator=evaluator, seed="7", files={"helper.py": "FACTOR = 3"})
    assert '"score": 21' in lab.run("judge", directory, Path(directory, "seed.txt"), "--json").out


def test_an_unversioned_file_is_an_input_only_if_the_evaluator_reads_it(lab):
    evaluator = "def evaluate(candidate):\n    return float(open('scale.log').read())\n"
    directory = lab.write_task(evaluator=evaluator, files={"scale.log": "1", "README.md": "First."})
    lab.run_sweep("optimizers=[zero_shot]")
    (directory / "README.md").write_text("Second.")
    lab.run_sweep("optimizers=[zero_shot]")
    (directory / "scale.log").write_text("2")
    assert "a change in the file scale.log" in lab.run_sweep("optimizers=[zero_shot]", status=2).err
