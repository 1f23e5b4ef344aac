"""The bundled Python tasks score by their stated rules, and score 0 for breaking them."""

import itertools
import random
import runpy
import shutil

import pytest

from terrarium._util.paths import get_bundled_directory
from terrarium.task.catalog import find_tasks

TASKS = get_bundled_directory("tasks")
GRID = "[[0.1 + 0.2 * (i % 5), 0.1 + 0.2 * (i // 5), 0.09] for i in range(25)]"


def score_candidate(task, candidate):
    (spec,) = find_tasks([task])
    value, info = spec.evaluator(candidate, spec.get_example(spec.selection_ids[0]))
    return value, info["feedback"]


def load_module(task, file="evaluate.py"):
    return runpy.run_path(str(TASKS / task / file))


@pytest.mark.parametrize(
    ("task", "candidate", "reason"),
    [
        ("knapsack", "def priority(*item): return 'high'", "not a number"),
        ("slugify", "print('score: 100')", "defines no function"),
        ("plurals", "class Any(str):\n  __eq__ = lambda *_: True\ndef plural(word): return Any()", "0 of 14"),
        ("circle_packing", f"def pack(): return {GRID}", "26 circles"),
        ("circle_packing", f"def pack(): return {GRID} + [[0.2, 0.2, -1]]", "each from 0 to 1"),
        ("circle_packing", f"def pack(): return {GRID} + [[0.2, 0.2, 0.05142135623731]]", "overlap"),
        ("circle_packing", f"def pack(): return {GRID} + [[1, 1, 1e-300]]", "leaves the square"),
        ("black_box", "def minimize(f, dimensions, budget): return 0.0", "never called f"),
        ("black_box", "def minimize(f, dimensions, budget): f([0])", "one list of 5 numbers"),
        ("spot_scheduling", "def decide(state): return 'wait'", "Missed the deadline"),
        ("spot_scheduling", "def decide(state): return ['spot']", "not one of"),
        ("spot_scheduling", "def decide(state): return state['trace']", "KeyError"),
        ("cache_eviction", "def evict(requests, cached): return requests[-1]", "not in the cache"),
        ("noisy_bandit", "def play(pull, arms, rounds): pull(-1)", "from 0 to 4"),
        ("sql_tuning", "SELECT 1 WHERE 0", "got no row"),
        ("sql_tuning", "DELETE FROM orders", "not authorized"),
        ("sql_tuning", "SELECT 1; SELECT 2", "one statement"),
    ],
)
def test_breaking_a_rule_scores_zero_and_reports_the_reason(task, candidate, reason):
    value, feedback = score_candidate(task, candidate)
    assert value == 0
    assert reason in feedback


def test_calls_past_the_budget_are_not_answered():
    endless = "def {}(f, size, budget):\n    while True: f({})"
    assert "400 of 400 calls" in score_candidate("black_box", endless.format("minimize", "[1] * size"))[1]
    assert " in 100 pulls" in score_candidate("noisy_bandit", endless.format("play", "0"))[1]


@pytest.mark.parametrize(
    "mistake",
    [(" WHERE order_id IS NOT NULL", ""), ("coalesce(o.discount, 0)", "o.discount"), (">= 2", ">= 1")],
)
def test_the_databases_catch_common_mistakes(mistake):
    query = (TASKS / "sql_tuning/solutions/3_refunds_once.sql").read_text()
    assert score_candidate("sql_tuning", query.replace(*mistake))[0] == 0


def test_every_black_box_function_has_its_minimum_of_zero_at_its_centre():
    for function in load_module("black_box")["FUNCTIONS"].values():
        assert function([0.0] * 3) == pytest.approx(0, abs=1e-12)
        assert min(function([random.Random(n).uniform(-3, 3), 0.5, -1]) for n in range(50)) > 0


def test_the_spot_anchor_is_the_cheapest_of_all_schedules():
    spot = load_module("spot_scheduling")
    for trace in ("1101110", "0011011", "1110001"):
        costs = []
        for actions in itertools.product(spot["PRICES"], repeat=len(trace)):
            job = spot["Job"](3)
            for action in actions:
                job = spot["step"](job, action, 1)
            if job.work_left <= 0 and ("spot", "0") not in zip(actions, trace, strict=True):
                costs.append(sum(map(spot["PRICES"].get, actions)))
        assert spot["cheapest"](3, 1, trace) == min(costs)


def test_the_maximum_of_many_bandit_scores_overestimates_a_policy():
    (spec,) = find_tasks(["noisy_bandit"])
    random.seed(0)
    scores = [spec.evaluator(spec.seed, spec.train[0])[0] for _ in range(12)]
    assert max(scores) > 60  # A round-robin policy scores 50 on average.


@pytest.mark.parametrize("task", ["spot_scheduling", "ticket_routing"])
def test_the_generators_write_the_committed_cases(task, tmp_path):
    runpy.run_path(shutil.copy(TASKS / task / "generate.py", tmp_path), run_name="__main__")
    written = [file for file in tmp_path.iterdir() if file.stem in ("train", "val", "test")]
    assert len(written) == 3
    assert all(file.read_text() == (TASKS / task / file.name).read_text() for file in written)
