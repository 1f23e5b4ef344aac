import pickle
import shutil
from dataclasses import replace

import pytest

from terrarium._util.paths import get_bundled_directory
from terrarium.config.load import load_config
from terrarium.errors import UsageError
from terrarium.sandbox import pool
from terrarium.task.catalog import find_tasks
from terrarium.task.frontier import evaluator, find_problems, load_problem, toolchain
from terrarium.task.frontier.config import parse_megabytes, parse_seconds, read_problem
from tests.task.frontier.problems import write_problem

ONE_CASE = "\nsubtasks: [{n_cases: 1}]"


def parse_config(directory, config):
    (directory / "config.yaml").write_bytes(config.encode())
    return read_problem(directory)


@pytest.mark.parametrize(
    ("text", "seconds"), [("0.25s", 0.25), ("500ms", 0.5), ("2", 2), ("2 Seconds", 2), ("1 min", 60)]
)
def test_times(text, seconds):
    assert parse_seconds(text) == seconds


@pytest.mark.parametrize("text", ["1024m", "1024MB", "1024", "1 GiB", "1g", "1048576k", "1073741824"])
def test_memory_sizes(text):
    assert parse_megabytes(text) == 1024


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("time: 1000" + ONE_CASE, "seconds or milliseconds"),
        ("time: -1s" + ONE_CASE, "above 0"),
        ("memory: 262144" + ONE_CASE, "several units"),
        ("memory: lots" + ONE_CASE, "such as 256m"),
        ("timelimit: 2s" + ONE_CASE, "did you mean 'time_limit'"),
        ("type: leetcode" + ONE_CASE, "default or interactive"),
        ("checker: ../chk.cc" + ONE_CASE, "outside"),
        ("subtasks: [{n_cases: 999999999}]", "from 1 to 10000"),
        ("subtasks: [{score: 100}]", "needs n_cases"),
        ("time: 2s", "subtasks must be a list"),
        ("", "keys with values"),
        ("a: [", "line 1"),
        pytest.param("- " * 5000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_config_is_named(config, cause, tmp_path):
    with pytest.raises(UsageError, match=f"config.yaml: .*{cause}"):
        parse_config(tmp_path, config)


def test_a_config_as_windows_saves_it(tmp_path):
    clean = "type: interactive\ntime_limit: 2s" + ONE_CASE
    saved = "\ufeff" + clean.replace("\n", "\r\n\r\n").replace("time_limit", "Time-Limit").replace(
        "int", "Int"
    )
    assert parse_config(tmp_path, saved) == parse_config(tmp_path, clean)


def test_subtasks_continue_the_numbering_and_override_the_limits(tmp_path):
    explicit_cases = "{cases: [{input: 01, output: b, memory: 1g}]}"
    problem = parse_config(
        tmp_path, f"subtasks: [{{n_cases: 1}}, {{n_cases: 1, time: 3s}}, {explicit_cases}]"
    )
    cases = [(case.input.name, case.answer.name, case.seconds, case.megabytes) for case in problem.cases]
    assert cases == [("1.in", "1.ans", 1, 256), ("2.in", "2.ans", 3, 256), ("01", "b", 1, 1024)]


def test_an_answer_may_end_in_out(problem):
    renamed = (problem / "testdata/1.ans").rename(problem / "testdata/1.out")
    assert read_problem(problem).cases[0].answer == renamed


def test_a_missing_case_is_named_before_any_sandbox_starts(problem):
    (problem / "testdata/1.in").unlink()
    with pytest.raises(UsageError, match=r"is missing testdata/1\.in"):
        pickle.loads(pickle.dumps(load_problem(problem).evaluator)).prepare()


def test_the_version_depends_on_the_contents_and_not_the_path(problem, tmp_path):
    copy = shutil.copytree(problem, tmp_path / "elsewhere")
    assert load_problem(copy).version == load_problem(problem).version
    (copy / "testdata/1.ans").write_text("43\n")
    assert load_problem(copy).version != load_problem(problem).version


def test_a_checkout_lists_its_problems_in_order(tmp_path):
    with pytest.raises(UsageError, match="has no problems"):
        find_problems(tmp_path)
    for name in ("10", "9"):
        write_problem(tmp_path / "algorithmic/problems" / name)
    assert list(find_problems(tmp_path)) == list(find_problems(tmp_path / "algorithmic")) == ["9", "10"]


def test_a_checkouts_problem_needs_the_official_compiler_or_any_compiler(tmp_path, monkeypatch):
    bundled_problem = get_bundled_directory("tasks") / "courier_route"
    checkout = shutil.copytree(bundled_problem, tmp_path / "algorithmic/problems/7")
    default_setup = pool.get_setup()
    newer = replace(default_setup, image=None, compiler="g++ (Debian 14.2.0-11) 14.2.0")
    monkeypatch.setattr(pool, "_setup", newer)
    monkeypatch.setattr(evaluator, "build_checker", lambda problem: "built")
    monkeypatch.setattr(toolchain, "precompile_header", lambda header: None)

    def prepare_problem(directory, **frontier_cs):
        find_tasks([str(directory)], None, load_config([{"frontier_cs": frontier_cs}]))[0].evaluator.prepare()

    with pytest.raises(UsageError, match=r"14\.2\.0: install g\+\+-11.*frontier_cs\.any_compiler=true"):
        prepare_problem(checkout)
    prepare_problem(checkout, any_compiler=True)
    prepare_problem(bundled_problem)
    monkeypatch.setattr(
        pool, "_setup", replace(newer, compiler="g++-11 (Ubuntu 11.4.0-1ubuntu1~22.04) 11.4.0")
    )
    prepare_problem(checkout)
