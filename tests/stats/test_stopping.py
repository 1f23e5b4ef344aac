from dataclasses import replace

import numpy as np
import pytest

from terrarium.stats import power
from terrarium.stats.design import SequentialDesign
from tests.stats import distributions, populations
from tests.stats.populations import MARGIN, Population, make_stopping_rule, run_until_decided


@pytest.fixture(scope="module")
def population():
    return Population.simulate()


@pytest.mark.parametrize(("tasks", "block"), [(160, 10), (25, 10), (30, 1)])
def test_a_gaussian_walk_crosses_the_boundary_as_often_as_stated(tasks, block):
    rule = make_stopping_rule(2, 0, tasks, block=block)
    steps = np.random.default_rng(0).normal(size=(60_000, len(rule.ends))) * np.sqrt(np.diff((0, *rule.ends)))
    crossed = (steps.cumsum(axis=1) / np.sqrt(rule.ends) >= rule.lead_boundary).any(axis=1)
    assert crossed.mean() == pytest.approx(0.025, abs=0.002)


def test_false_winner_rate_is_bounded(population):
    scores = population.draw(np.random.default_rng(0), [0, 0], sweeps=(1500,))
    assert 0.01 < run_until_decided(make_stopping_rule(2, 0), scores)[1].mean() < 0.055


@pytest.mark.parametrize("name", populations.SKEWED_SCENARIOS)
@pytest.mark.parametrize("tasks", [150, 6])
def test_false_claims_are_rare_on_skewed_scores(name, tasks):
    draw, bounds = populations.SKEWED_SCENARIOS[name]
    assert max(populations.measure_false_claims(draw, bounds, 300, tasks)) <= 0.075


@pytest.mark.parametrize("deviation", [2, 5])
def test_crashes_in_a_twentieth_of_runs_give_no_false_winner(deviation):
    rng = np.random.default_rng(0)
    scores = rng.normal([[80], [76]], deviation, (1000, 2, 150))
    scores[:, 0] *= rng.random((1000, 150)) >= 0.05
    rule = make_stopping_rule(2, 0)
    assert run_until_decided(replace(rule, legacy=True), scores)[1].mean() > 0.2
    assert run_until_decided(rule, scores)[1].mean() <= 0.05
    for tasks in (10, 40, 150):
        assert np.mean(distributions.find_winners(scores[..., :tasks, None]) >= 0) <= 0.05


def test_a_rival_that_is_ahead_by_rare_scores_of_200_is_not_within_the_margin():
    scores = populations.draw_rare_outcomes(
        np.random.default_rng(0), (1000, 150), 10.01, 0.06, 20, second=200
    )
    rule = make_stopping_rule(2, MARGIN, bounds=(-100, 200))
    assert np.mean(run_until_decided(replace(rule, legacy=True), scores)[0] == 0) > 0.08
    assert np.mean(run_until_decided(rule, scores)[0] == 0) <= 0.05


@pytest.mark.parametrize("bounds", [(0, 100), (-100, 200)])
def test_rounds_of_seeds_name_the_winner_although_its_lead_varies_between_tasks(bounds):
    rule = make_stopping_rule(2, 0, tasks=6, bounds=bounds)
    leads = np.tile([40, -35, 30, -28, 15, 8], rule.ends[-1] // 6)
    scores = np.random.default_rng(0).normal(50 + np.outer([1, 0], leads), 2, (100, 2, len(leads)))
    assert set(run_until_decided(rule, scores)[0]) == {0}


def test_a_margin_saves_half_of_the_runs(population):
    scores = population.draw(np.random.default_rng(0), range(6), sweeps=(100,))
    selected, _, runs = run_until_decided(make_stopping_rule(6, MARGIN), scores)
    assert np.mean(selected == 0) > 0.9
    assert runs.mean() < 150 / 2


def test_a_challenger_is_cheap_and_only_it_can_win(population):
    scores = population.draw(np.random.default_rng(0), range(6), sweeps=(200,))
    _, wins, runs = run_until_decided(make_stopping_rule(6, 0, challenger=0), scores)
    assert wins.mean() > 0.5
    assert runs[:, 0].mean() < 0.12 * 900
    selected, _, runs = run_until_decided(make_stopping_rule(6, 0, challenger=1), scores)
    assert set(selected) == {-1}
    assert runs.sum(axis=1).mean() < 0.15 * 900


def test_the_levels_of_all_attempts_add_up_to_five_percent():
    rule = make_stopping_rule(2, 0, challenger=0)
    assert 0.0499 < sum(replace(rule, attempt=attempt).alpha for attempt in range(1, 1000)) < 0.05


def test_a_batch_gives_the_decisions_of_its_sweeps(population):
    scores, rule = (
        population.draw(np.random.default_rng(0), [0, 0, 1, 8], sweeps=(20,)),
        make_stopping_rule(4, 5),
    )
    assert rule.decide_batch(scores) == list(map(rule.decide, scores))


@pytest.mark.parametrize("margin", [0, MARGIN])
def test_incremental_decision_matches_the_decision_on_all_scores(population, margin):
    rule, rng = make_stopping_rule(5, margin, tasks=83), np.random.default_rng(margin)
    for _ in range(15):
        scores = population.draw(rng, [0, 0, 1, 2, 8], 83)
        known = np.full_like(scores, np.nan)
        while (decision := rule.decide(known)).conclusion == "running":
            for optimizer_index in decision.waiting:
                end = rule.ends[decision.blocks[optimizer_index]]
                known[optimizer_index, :end] = scores[optimizer_index, :end]
        assert decision == rule.decide(scores)


def test_a_paused_rival_catches_up_with_a_new_leader():
    scores = np.array([[90.0] * 20 + [0] * 60, [100, 70] * 10 + [80] * 60, [82] * 20 + [50] * 60])
    decision = make_stopping_rule(3, 0, tasks=80).decide(scores)
    assert decision.blocks[2] > 2
    assert decision.leader != 0


@pytest.mark.parametrize(("margin", "conclusion"), [(0, "undecided"), (MARGIN, "within margin")])
def test_identical_optimizers_have_no_winner(margin, conclusion):
    decision = make_stopping_rule(2, margin).decide(np.full((2, 150), 50.0))
    assert decision.conclusion == conclusion
    assert 3 <= max(decision.blocks) < 15


def test_design_never_splits_a_family_and_ignores_name_order():
    tasks = {f"t{index}": f"f{index // 2}" if index < 10 else None for index in range(30)}
    design = SequentialDesign.from_tasks("ab", tasks, 1, 10, 0)
    assert design == SequentialDesign.from_tasks("ba", dict(reversed(tasks.items())), 1, 10, 0)
    assert design.rule.ends == (10, 25)
    assert ["t0", "t1"] in design.families


@pytest.mark.parametrize(("tasks", "optimizers"), [(20, 2), (40, 6), (150, 6)])
def test_detectable_lead_has_80_percent_power(tasks, optimizers):
    scores = np.random.default_rng(1).normal(40, 10, (300, optimizers, tasks, 1))
    scores[:, 0] += power.compute_detectable_lead(10 * np.sqrt(2), tasks, optimizers)
    assert np.mean(distributions.find_winners(scores) == 0) == pytest.approx(0.8, abs=0.07)


def test_the_noise_is_split_between_tasks_and_seeds():
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 10, (3, 300, 1)) + rng.normal(0, 20, (3, 300, 3))
    runs = {(f"t{task}", f"o{name}", seed): score for (name, task, seed), score in np.ndenumerate(scores)}
    noise = power.Noise.from_scores(runs, dict.fromkeys(f"t{task}" for task in range(300)))
    assert noise.compute_deviation() == pytest.approx(np.sqrt(1000), rel=0.05)
    assert noise.compute_deviation(8) == pytest.approx(np.sqrt(300), rel=0.12)
