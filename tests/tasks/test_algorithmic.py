import itertools
import json
import re
import runpy
import shutil
from functools import cache
from pathlib import Path
from random import Random

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from terrarium._util.paths import get_bundled_directory
from terrarium.task.frontier import load_problem

TASKS = get_bundled_directory("tasks")
PROBLEMS = sorted(file.parent.name for file in TASKS.glob("*/statement.txt"))

# The example of each statement: input, .ans, output, and the score as derived from the statement.
EXAMPLES = {
    "cargo_bay": ("3 4 3 2\n2 2 3\n3 3 3\n1 2 3", 24, "1 0 0 0 2 3 2\n0\n1 2 0 0 1 3 2", 75),
    "courier_route": ("3\n5 0\n1 1\n2 0", 12, "2 3 1", 100 * 12 / 13),
    "job_shop": ("2 2 1\n1 1 3 2 2\n2 2 4 1 1", 6, "0 5\n0 4", 100 * 6 / 7),
    "radio_masts": ("4 2 4\n0 0 3\n4 0 2\n9 9 4\n20 5 1", 10, "2 0 2\n9 9 0", 90),
    "repair_crews": ("3 2\n500 600\n500 640\n500 500", 140, "1\n1\n2", 100),
    "terrain_survey": ("2 2\n10 20\n30 40", 40, "? 0 0\n? 1 1\n!\n10 25\n25 40", 75),
}

BROKEN_RULES = [
    ("cargo_bay", "1 0 0 0 2 3 2  0  1 1 0 0 1 3 2", "crate 3 overlaps"),
    ("cargo_bay", "1 0 0 0 2 3 2  0  1 2 0 1 1 3 2", "crate 3 sticks out along z"),
    ("cargo_bay", "1 0 0 0 4 3 1  0  0", "not the sides of crate 1"),
    ("cargo_bay", "1 -2 0 0 2 3 2  0  0", "x y z from 0"),
    ("courier_route", "2 3 2", "visit 3 repeats"),
    ("courier_route", "0 1 2", "from 1 to n for visit 1"),
    ("courier_route", "2 3 4", "from 1 to n for visit 3"),
    ("job_shop", "0 5  0 3", "step 2 of job 2 starts before"),
    ("job_shop", "0 3  0 4", "job 1 starts on a machine that is still busy"),
    ("job_shop", "0 4  0 4", "job 1 starts less than c after"),
    ("radio_masts", "2 0 2  9 9 1", "more than P"),
    ("radio_masts", "2 0 65536  9 9 0", "from 0 to 1000 for mast 1"),  # Its square overflows to 0.
    ("repair_crews", "1 0 2", "from 1 to k for call 2"),
    ("repair_crews", "1 1 3", "from 1 to k for call 3"),
    ("terrain_survey", "? 0 0 ? 0 1 ? 1 0 ! 10 20 30 40", "more than q"),
    ("terrain_survey", "? 0 2 ! 10 20 30 40", "a column from 0"),
    ("terrain_survey", "10 20 30 40", "starts with ? or !"),
    ("terrain_survey", "! 999 999 999 999", "no credit"),
]


def make_printing_program(text):
    """Return a program that prints `text`. With no header, it compiles quickly."""
    return f'extern "C" int puts(const char*); int main() {{ puts({json.dumps(text)}); }}'


@cache
def make_judge(directory):
    evaluator = load_problem(directory).evaluator
    evaluator.prepare()
    return lambda source: evaluator(source, None)


@pytest.fixture(scope="module")
def example_judge(tmp_path_factory):
    """Return a function from a problem's name to a judge whose only case is the statement's example."""
    root = tmp_path_factory.mktemp("examples")
    for name, (input_text, answer, _, _) in EXAMPLES.items():
        # The judge also runs undeclared cases, so the bundled ones are not copied.
        directory = shutil.copytree(TASKS / name, root / name, ignore=shutil.ignore_patterns("*.in", "*.ans"))
        config = directory / "config.yaml"
        config.write_text(re.sub(r"n_cases: \d+", "n_cases: 1", config.read_text()))
        (directory / "testdata/1.in").write_text(f"{input_text}\n")
        (directory / "testdata/1.ans").write_text(f"{answer}\n")
    return lambda name: make_judge(root / name)


def read_files(directory):
    return {file.name: file.read_bytes() for file in directory.iterdir()}


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_solutions_improve_as_documented(name):
    sources = [
        (TASKS / name / f"solutions/{solution_name}.cpp").read_text()
        for solution_name in ("empty", "greedy", "tuned")
    ]
    empty, greedy, tuned = (make_judge(TASKS / name)(source)[0] for source in sources)
    assert 0 == empty < greedy < tuned < 100

    page = (Path(__file__).parents[2] / "docs/algorithmic.md").read_text()
    documented = re.search(rf"^\| `{name}` .*\| ([\d.]+) \| ([\d.]+) \|$", page, re.MULTILINE).groups()
    # Another processor's rounding can change a search's trajectory.
    assert [greedy, tuned] == pytest.approx([float(score) for score in documented], abs=1)


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_generator_reproduces_the_data(name, tmp_path):
    runpy.run_path(shutil.copy(TASKS / name / "generate.py", tmp_path), run_name="__main__")
    assert read_files(tmp_path / "testdata") == read_files(TASKS / name / "testdata")


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_example_scores_as_stated(name, example_judge):
    _, _, output, expected = EXAMPLES[name]
    score, _ = example_judge(name)(make_printing_program(output.replace("\n", " \r\n")))
    assert score == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize(("name", "output", "reason"), BROKEN_RULES)
def test_a_broken_rule_scores_zero_and_is_named(name, output, reason, example_judge):
    score, info = example_judge(name)(make_printing_program(output))
    assert score == 0
    assert reason in str(info)


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("last_token", ["", "{}.5", "{} 31337", "nan", "31337" * 9, "Ratio: 0.31337"])
def test_a_malformed_last_number_scores_zero_and_is_not_echoed(name, last_token, example_judge):
    start, last = EXAMPLES[name][2].rsplit(maxsplit=1)
    score, info = example_judge(name)(make_printing_program(f"{start} {last_token.format(last)}"))
    assert score == 0
    assert re.search(r"expected|print nothing after", str(info))
    assert "31337" not in str(info)


@pytest.mark.parametrize(("name", "line"), [("repair_crews", "1"), ("terrain_survey", "? 0 0")])
def test_unbounded_output_from_a_solution_that_never_reads_scores_zero(name, line):
    source = f"""extern "C" int puts(const char*), close(int);
    int main() {{ close(0); while (puts("{line}") >= 0); }}"""
    assert make_judge(TASKS / name)(source)[0] == 0


def test_the_simplest_route_scores_a_little():
    source = """#include <cstdio>
    int main() { int n; scanf("%d", &n); for (int i = 1; i <= n; i++) printf("%d ", i); }"""
    assert 0 < make_judge(TASKS / "courier_route")(source)[0] < 5


def test_no_route_beats_the_courier_bound():
    bound = runpy.run_path(TASKS / "courier_route/generate.py")["bound"]
    rng = Random(0)
    assert bound([(5, 0), (1, 1), (2, 0)]) == 2 + 4 + 7
    for _ in range(100):
        customers = [(rng.randint(-9, 9), rng.randint(-9, 9)) for _ in range(rng.randint(1, 5))]
        routes = np.array([[(0, 0), *order] for order in itertools.permutations(customers)])
        arrivals = np.abs(np.diff(routes, axis=1)).sum(axis=2).cumsum(axis=1)
        assert bound(customers) <= arrivals.sum(axis=1).min()


@pytest.mark.parametrize("case", sorted(TASKS.glob("repair_crews/testdata/*.in")), ids=lambda case: case.stem)
def test_the_crews_bound_is_the_minimum_cost_that_scipy_finds(case):
    rows = np.loadtxt(case)
    crews, calls = int(rows[0, 1]), rows[1:]
    origins = np.vstack([np.full((crews, 2), 500), calls])
    costs = np.abs(calls[:, None] - origins).sum(axis=2)
    costs[np.triu_indices_from(costs, crews)] = np.inf  # A crew cannot come from a later call.
    assert costs[linear_sum_assignment(costs)].sum() == int(case.with_suffix(".ans").read_text())
