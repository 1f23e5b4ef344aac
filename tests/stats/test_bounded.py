from statistics import NormalDist

import numpy as np
import pytest

from terrarium.stats import bounded, inference


@pytest.mark.parametrize("seed", range(4))
def test_the_saddlepoint_agrees_with_random_dirichlet_weights(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(15, 20, 10 + 10 * seed)
    weights = rng.exponential(size=(100_000, len(values) + 1))
    expected = np.mean(weights @ np.append(values, -100) <= 0)
    z = bounded.compute_bounded_z(values[None], 100)[0]
    assert NormalDist().cdf(-z) == pytest.approx(expected, rel=0.1, abs=5e-4)


@pytest.mark.parametrize(("lead", "count"), [(100, 6), (5, 80), (1, 400)])
def test_a_constant_lead_has_the_probability_of_missing_the_loss_that_would_cancel_it(lead, count):
    p = bounded.compute_bounded_p(np.full((1, count), float(lead)), 100)[0]
    assert p / 2 == pytest.approx((100 / (100 + lead)) ** count, rel=0.05)


def test_ties_and_negative_means_are_no_evidence():
    assert bounded.compute_bounded_p(np.array([[0.0] * 9, [-50] * 9]), 100).tolist() == [1, 1]


def test_the_expected_maximum_is_the_mean_over_all_subsets():
    assert inference.compute_expected_maximum(np.array([10.0, 40, 20]), 2) == pytest.approx(
        (40 + 20 + 40) / 3
    )
