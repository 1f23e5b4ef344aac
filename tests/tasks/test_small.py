"""The suite `small`. Its evaluators are called directly, since starting a judge for each is slow."""

import pytest

from terrarium._util.paths import get_bundled_directory
from terrarium.task.catalog import find_task_directories, find_tasks

DIRECTORIES = {name: directory for directory, name in find_task_directories(["small"]).items()}
SPECS = {spec.name: spec for spec in find_tasks(["small"])}


def score_candidate(name, candidate):
    value, info = SPECS[name].evaluator(candidate, None)
    return value, info["feedback"]


def test_the_suite_has_twenty_anchored_tasks_that_need_only_the_sandbox():
    assert len({spec.version for spec in SPECS.values()}) >= 20
    for spec in SPECS.values():
        assert spec.range and spec.deterministic and spec.uses_sandbox
        assert not spec.requirements and not spec.uses_model and not spec.family


@pytest.mark.parametrize("name", [name for name in SPECS if name.startswith("small/")])
def test_the_solution_outscores_the_seed_and_invalid_text_scores_zero(name):
    (solution,) = DIRECTORIES[name].glob("solutions/*")
    start, best = score_candidate(name, SPECS[name].seed), score_candidate(name, solution.read_text())
    assert 0 <= start[0] < best[0] - 15 and best[0] <= 100
    assert start == score_candidate(name, SPECS[name].seed) and len(start[1]) < 300
    value, feedback = score_candidate(name, "I cannot help with that.")
    assert value == 0 and feedback


@pytest.mark.parametrize(
    ("name", "candidate", "reason"),
    [
        ("small/ellipse", "def perimeter(a, b): return -a", "gave -"),
        ("small/ellipse", "def perimeter(a, b): return float('nan')", "ValueError"),
        ("small/find_emails", "def find_emails(text): return text", "expected ["),
        ("small/median", "def median(values): raise KeyError", "KeyError"),
        ("small/bookings", "def priority(*booking): return 'high'", "not a number"),
        ("small/bookings", "def priority(*booking): return 10**400", ""),
        ("small/thermostat", '{"kp": NaN, "ki": 0, "kd": 0}', "a number for each"),
        ("small/thermostat", "[1, 2, 3]", "JSON object"),
        ("small/sql_overdue", "SELECT name FROM loans", "no such column"),
        ("small/sql_overdue", "SELECT x'00'", "TypeError"),
    ],
)
def test_an_answer_of_the_wrong_type_scores_zero_and_reports_the_reason(name, candidate, reason):
    value, feedback = score_candidate(name, candidate)
    assert value == 0 and reason in feedback


def test_a_directory_of_the_suite_has_its_name_in_the_suite():
    assert [spec.name for spec in find_tasks([str(get_bundled_directory("tasks") / "small/median")])] == [
        "small/median"
    ]
