"""`optimize` accepts only statistically significant gains."""

import json
import math
import random
from itertools import product

import numpy as np
import pytest

from terrarium.stats.improvement import GainRule, GainSettings, compute_interval, is_conclusive
from tests.runner.test_provider_faults import parse_max_cost
from tests.support.endpoint import ScriptedReply, make_block

TIMED = """
import random
def evaluate(candidate):
    with open({log!r}, "a") as log:
        print(candidate.strip(), file=log)
    return -random.lognormvariate(0, 0.05) * (0.8 if "fast" in candidate else 1)
"""


def is_gain_claimed(draw, cases, held_out=True, **settings):
    """Whether one simulated result is claimed as a gain. `draw(side, shape)` gives a candidate's scores."""
    rule = GainRule(GainSettings(**settings), cases, held_out)
    before, after = (draw(side, (rule.analyses[-1].rounds, cases)).tolist() for side in (0, 1))
    for analysis in rule.analyses:
        if is_conclusive(gain := rule.measure(before[: analysis.rounds], after[: analysis.rounds], analysis)):
            break
    return gain.is_significant


def make_bernoulli_sampler(rng, probabilities):
    return lambda side, shape: (rng.random(shape) < probabilities[side]).astype(float)


def make_timing_sampler(rng, times, noise=0.2):
    return lambda side, shape: -times[side] * rng.lognormal(0, noise, shape)


def test_no_gain_is_claimed_more_than_one_time_in_twenty():
    rng = np.random.default_rng(1)

    def sample_fixed_replies(side, shape):
        return np.tile(rng.random(shape[1]) < 0.5, (shape[0], 1)).astype(float)

    kinds = [
        (make_bernoulli_sampler(rng, (0.7, 0.7)), 60),
        (make_timing_sampler(rng, (1, 1)), 1),
        (sample_fixed_replies, 10),
        (make_bernoulli_sampler(rng, (0.5, 0.5)), 3),
    ]
    rates = [np.mean([is_gain_claimed(*kind) for _ in range(500)]) for kind in kinds]
    assert np.mean(rates) <= 0.05 and max(rates) <= 0.05 + 2 * math.sqrt(0.05 * 0.95 / 500), rates


def test_a_real_gain_is_detected_with_80_percent_power():
    rng = np.random.default_rng(2)
    for kind in (make_bernoulli_sampler(rng, (0.5, 0.7)), 100), (make_timing_sampler(rng, (1, 0.8)), 1):
        assert np.mean([is_gain_claimed(*kind) for _ in range(300)]) >= 0.8


@pytest.mark.parametrize("cases", [1, 2, 5, 8, 23, 24, 1000])
def test_all_analyses_together_respect_the_error_rate(cases):
    analyses = GainRule(GainSettings(confidence=0.9, pairs=10**6), cases, True).analyses
    assert len(analyses) > 2 and sum(analysis.alpha for analysis in analyses) <= 0.1


def test_the_interval_agrees_with_the_exact_sign_flip_test():
    rng = random.Random(3)
    for _ in range(100):
        tenths = [rng.randint(-2, 5) for _ in range(rng.randint(1, 8))]
        flipped = [sum(signed_values) for signed_values in product(*([x, -x] for x in tenths))]
        p = np.mean([total >= sum(tenths) for total in flipped])
        assert (compute_interval([x / 10 for x in tenths], 0.05)[0] > 0) == (p <= 0.05), tenths


@pytest.fixture
def optimize(lab):
    def run_optimize(task, *arguments):
        process = lab.run(
            "optimize", task, *lab.endpoint.arguments, "budget.usd=1", f"out={lab.out}", *arguments
        )
        return process, json.loads((lab.out / "result.json").read_text())

    return run_optimize


@pytest.fixture
def timed(lab):
    """Return a function that lists the candidates as they were evaluated."""
    log = lab.directory.parent / f"{lab.directory.name}.log"
    lab.write_task("timed", TIMED.format(log=str(log)), "seed", deterministic=False, range=None)
    return lambda: log.read_text().split()


def test_a_real_gain_is_accepted_at_the_early_analysis_from_interleaved_pairs(lab, timed, optimize):
    lab.endpoint.script = lambda request: make_block("fast")
    process, result = optimize("timed", "optimizer=zero_shot")
    assert (process.status, result["pairs"], result["cases"], result["best"]) == (0, 8, 1, "best.txt")
    assert 0.1 < result["interval"][0] < result["improvement"] < result["interval"][1] < 0.35
    pairs = [tuple(timed()[index : index + 2]) for index in range(2, len(timed()), 2)]
    assert len(pairs) == 8 and set(pairs) == {("seed", "fast"), ("fast", "seed")}


def test_a_candidate_that_changes_nothing_is_saved_as_rejected_and_more_pairs_resume(lab, timed, optimize):
    lab.endpoint.script = lambda request: make_block(f"comment{request['seed']}")
    arguments = ("timed", "optimizer=best_of_n", "budget.evals=12")
    process, result = optimize(*arguments)
    assert (process.status, result["accepted"], result["pairs"]) == (1, False, 24)
    assert result["selection"]["optimized"] > result["selection"]["baseline"]
    assert not list(lab.out.glob("best.*")) and str(lab.out / "candidate.txt") in process.out
    evaluation_count = len(timed())
    assert optimize(*arguments)[1] == result and len(timed()) == evaluation_count
    assert optimize(*arguments, "pairs=72")[1]["pairs"] == 72 and len(timed()) == evaluation_count + 2 * 48
    old = optimize(*arguments, "confidence=0")[1]
    assert (old["interval"], old["accepted"]) == (None, old["improvement"] > 0)


def test_a_model_that_is_right_at_random_shows_no_gain_and_the_pairs_are_inside_the_maximum(lab, optimize):
    (task_directory := lab.directory / "tasks/quiz").mkdir(parents=True)
    (task_directory / "task.yaml").write_text(
        "objective: Say yes.\nprompt: Guess.\nscorer: exact\ncases: c.csv\n"
    )
    (task_directory / "c.csv").write_text("input,expected\n" + "".join(f"q{n},yes\n" for n in range(50)))

    def generate_reply(request):
        if "Say yes." in str(request["messages"]):
            return make_block(f"Try {request['seed']}.")
        return ScriptedReply(
            "yes" if random.Random(request["seed"]).random() < 0.7 else "no", output_tokens=100
        )

    lab.endpoint.script = generate_reply
    process, result = optimize(
        "quiz", "optimizer=best_of_n", "budget.evals=100", "model.max_output_tokens=200"
    )
    assert (process.status, result["held_out"], result["cases"], result["pairs"]) == (1, True, 16, 32), (
        process
    )
    assert result["interval"][0] <= 0 <= result["interval"][1]
    assert lab.query_value("SELECT COUNT(*) FROM evaluations WHERE example LIKE 'test/%'") == 64
    scoring = float(process.out.partition(" for scoring seeds")[0].rpartition("$")[2])
    assert result["billed_usd"] - result["usd"] <= scoring < parse_max_cost(process.out)


def test_an_answer_that_fails_when_scored_again_is_not_accepted(lab, optimize):
    evaluator = (
        "def evaluate(candidate, example):\n    return float(candidate) / (candidate == '0' or example['n'])"
    )
    files = {"train.jsonl": '{"n": 1}', "test.jsonl": '{"n": 0}'}
    lab.write_task(
        evaluator=evaluator, files=files, train="train.jsonl", test="test.jsonl", deterministic=False
    )
    lab.endpoint.script = lambda request: make_block(5)
    process, result = optimize("number", "optimizer=zero_shot")
    assert (process.status, result["optimized"], result["pairs"]) == (1, None, 1) and "failed" in process.err
