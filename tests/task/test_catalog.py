import subprocess
import sys

import pytest

from terrarium import UsageError
from terrarium.task.catalog import find_tasks, list_suites, list_tasks

FILES = {
    "task.yaml": "objective: Be long. Very.\nevaluator: e.py\nsuites: ours\n",
    "e.py": "evaluate = len\n",
}


def find_task_names(*requested_names):
    return [spec.name for spec in find_tasks(list(requested_names))]


def test_names_suites_and_directories_mix_without_duplicates(write_files):
    directory = write_files(FILES)
    task_names = find_task_names("small/word_count", str(directory), "demo", str(directory / "task.yaml"))
    assert task_names == ["small/word_count", "mine", "small/meal"]


def test_a_directory_under_tasks_is_a_task_and_a_broken_one_hides_no_other(
    write_files, tmp_path, monkeypatch
):
    write_files(FILES, "tasks/mine")
    write_files({"task.yaml": "a: b: c"}, "tasks/broken")
    monkeypatch.chdir(tmp_path)
    assert list_tasks()["mine"] == "Be long."
    assert list_tasks()["broken"].startswith("(broken)")
    assert list_suites()["ours"] == find_task_names("ours") == ["mine"]


def test_a_duplicate_name_never_silently_replaces_a_task(write_files, tmp_path, monkeypatch):
    write_files(FILES, "tasks/knapsack")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="two different tasks are named 'knapsack'"):
        find_task_names("knapsack")


@pytest.mark.parametrize(
    ("name", "message"),
    [("Knapsak", "did you mean knapsack"), ("", "unknown task"), ("frontier_cs/0", "frontier_cs.root")],
)
def test_an_unknown_name_gets_a_hint(name, message):
    with pytest.raises(UsageError, match=message):
        find_task_names(name)


def test_a_directory_without_a_task_gets_the_expected_file_names(write_files):
    directory = write_files({"evaluate.py": "", "initial_program.py": ""})
    with pytest.raises(UsageError, match=r"directory exists, but expected .*evaluator\.py with initial_"):
        find_task_names(str(directory))


def test_listing_imports_nothing_heavy():
    code = "import sys, terrarium.task.catalog as c; c.list_tasks(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pydantic", "numpy", "jinja2", "docker"}.intersection(loaded)
