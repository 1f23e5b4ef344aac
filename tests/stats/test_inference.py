import numpy as np
import pytest
from scipy import stats

from terrarium.stats import bounded, inference, power, sign_flip
from tests.stats import distributions


@pytest.mark.parametrize("tasks", [2, 5, 10])
def test_the_sign_flip_test_agrees_with_scipy(tasks):
    # Integer differences produce ties, between tasks and with zero.
    rows = np.random.default_rng(tasks).integers(-4, 7, size=(20, tasks)).astype(float)
    expected = stats.permutation_test((rows,), np.mean, permutation_type="samples", axis=-1).pvalue
    assert sign_flip.compute_p_over_tasks(rows / 10) == pytest.approx(expected)


def test_random_flips_come_close_to_all_of_them_and_repeat():
    row = np.random.default_rng(1).normal(0.4, 1, size=(1, 17))
    exact = stats.permutation_test((row[0],), np.mean, permutation_type="samples", n_resamples=np.inf).pvalue
    assert sign_flip.compute_p_over_tasks(row)[0] == pytest.approx(exact, abs=0.01)
    assert sign_flip.compute_p_over_tasks(row) == sign_flip.compute_p_over_tasks(row)


@pytest.mark.parametrize("tasks", [1, 5, 10, 40])
def test_the_smallest_p_is_that_of_winning_every_task(tasks):
    for ties in (0, 3, 30):
        row = np.concatenate([np.ones(tasks), np.zeros(ties)])[None]
        assert sign_flip.compute_p_over_tasks(row) == sign_flip.compute_min_p(row)
    assert sign_flip.compute_min_p(np.array([[5, 0, -1, 0, 2, 0, 3, 0, 4, 0]])) == 0.0625


def test_without_skew_the_interval_is_students():
    means = np.array([10.0, 30, 50, 70, 90])
    expected = stats.ttest_1samp(means, 0).confidence_interval()
    assert inference.compute_interval_over_tasks(means) == pytest.approx(expected)


def test_an_interval_is_longer_toward_the_long_tail():
    means = np.array([1.0, 2, 3, 4, 60])
    low, high = inference.compute_interval_over_tasks(means)
    assert high - means.mean() > means.mean() - low


def test_ten_zeros_do_not_prove_a_mean_of_zero():
    assert inference.compute_interval_on_scale(np.zeros(10)) == pytest.approx((0, 100 / 11))
    assert inference.compute_interval_on_scale(np.full(10, 100.0)) == pytest.approx((1000 / 11, 100))


def test_on_one_task_the_test_over_seeds_is_the_paired_t_test():
    differences = np.random.default_rng(2).normal(0.3, 1, size=12)
    expected = stats.ttest_1samp(differences, 0).pvalue
    assert inference.compute_p_over_seeds(differences[None]) == pytest.approx(expected)


def test_two_identical_seeds_are_not_significant():
    assert inference.compute_p_over_seeds(np.array([[5.0, 5.0]])) == 0.5


def test_holm():
    corrected = inference.apply_holm_correction(np.array([0.04, 0.01, np.nan, 0.03]))
    assert corrected == pytest.approx([0.09, 0.04, np.nan, 0.09], nan_ok=True)


@pytest.mark.parametrize("size", [1, 3, 10, 31])
def test_the_interquartile_mean_agrees_with_scipy(size):
    values = np.random.default_rng(size).uniform(size=size)
    assert inference.compute_interquartile_mean(values) == pytest.approx(stats.trim_mean(values, 0.25))


def test_required_sample_size_gives_the_target_power():
    needed = power.compute_required_tasks(10, lead=5)
    samples = np.random.default_rng(3).normal(5, 10, size=(3000, needed))
    assert 0.77 < np.mean(bounded.compute_bounded_p(samples, 100) < 0.05) < 0.86


@pytest.mark.parametrize("distribution", distributions.DISTRIBUTIONS)
def test_interval_coverage_and_false_winner_rate(distribution):
    over_tasks, over_seeds, of_two, of_nine = distributions.measure_error_rates(
        distribution, np.random.default_rng(0), 3000
    )
    assert min(over_tasks, over_seeds) >= 0.92
    assert max(of_two, of_nine) <= 0.06


def test_a_true_leader_is_named():
    assert (
        np.mean(
            distributions.find_winners(distributions.sample_with_leader(np.random.default_rng(0), 50)) == 0
        )
        >= 0.8
    )


def test_studies_give_the_winners_and_intervals_that_are_simulated():
    rng = np.random.default_rng(4)
    scores, _ = distributions.sample_scores("skewed", rng, optimizers=4, sweeps=(30,))
    scores[:, 2] += rng.uniform(0, 100, size=(30, 1, 1))
    winners = distributions.find_winners(scores)
    assert {-1, 2} <= set(winners)
    for sweep, winner in zip(scores, winners, strict=True):
        study = distributions.build_study(sweep)
        assert study.verdict.winner == (None if winner < 0 else f"o{winner}")
        leaderboard = study.leaderboard.sort_values("optimizer")
        assert list(leaderboard["ci_low"]) == pytest.approx(
            inference.compute_interval_on_scale(sweep.mean(-1))[0].clip(0)
        )
        assert list(leaderboard["seeds_ci_high"]) == pytest.approx(
            inference.compute_interval_over_seeds(sweep)[1]
        )
