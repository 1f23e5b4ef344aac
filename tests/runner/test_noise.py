"""A task that is declared deterministic is treated as noisy if its scores differ."""

import pytest

from tests.task.frontier.problems import INTERACTOR, make_solution, write_problem

NOISY = "import random\ndef evaluate(candidate):\n    return float(candidate) + random.random()\n"
NOISY_EXCEPT_SEED = """
import os
def evaluate(candidate):
    return 50 if candidate == "0" else 50 + int.from_bytes(os.urandom(4)) / 2**32
"""


def test_a_sweep_measures_noise_once_and_a_later_launch_keeps_the_result(lab):
    lab.write_task(evaluator=NOISY)
    lab.write_task("steady")
    for seeds in (1, 2):
        output = lab.run_sweep("tasks=[number,steady]", "optimizers=[zero_shot]", f"seeds={seeds}").out
        assert "number is treated as noisy" in output and "steady is treated" not in output
        rows = lab.query_rows("SELECT deterministic FROM tasks ORDER BY name")
        assert [row["deterministic"] for row in rows] == [0, 1]


@pytest.fixture
def run_optimize(lab):
    def optimize_task(task, answer):
        lab.write_engine("once", f"server.evaluate({answer!r})")
        arguments = ["optimizer=once", *lab.endpoint.arguments, "budget.usd=1", f"out={lab.out}"]
        output = lab.run("optimize", task, *arguments)
        return " ".join((output.out + output.err).split())

    return optimize_task


def test_optimize_tests_an_answer_whose_score_does_not_repeat(lab, run_optimize):
    output = run_optimize(lab.write_task(evaluator=NOISY_EXCEPT_SEED), "1")
    assert "did not repeat, so the task is treated as noisy" in output and "pairs" in output
    assert "an answer's score changed" in " ".join(lab.run("report", lab.out).out.split())


def test_optimize_scores_pairs_if_the_interactor_reads_the_clock(lab, run_optimize):
    source = f'extern "C" long time(void*);\nlong seed = time(0);\n{INTERACTOR}'
    directory = write_problem(lab.directory / "double", "interactive", source=source)
    assert "are then scored in up to" in run_optimize(directory, make_solution("return 0;"))
