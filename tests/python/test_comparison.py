"""The MMD test and the witness band, against dense kernel matrices and simulated truth."""

import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

import weald
from weald._utils.kernel import Kernel

X_TEST = np.random.default_rng(1).uniform(0.1, 0.9, (40, 3))


def fit_arms(seed, effect, row_count=600, transform=lambda y: y):
    data = weald.datasets.make_separately_confounded_effect(
        row_count, 3, effect=effect, random_state=seed
    )
    forest = weald.DistributionalForest(1000, random_state=seed)
    return [
        forest.fit(data.X[arm], transform(data.y[arm])).predict_distribution(X_TEST)
        for arm in (data.treatment == 1, data.treatment == 0)
    ]


@pytest.fixture(scope="module")
def unequal_arms():
    return fit_arms(0, True)


@pytest.mark.parametrize("output_count", [1, 3])
def test_features_reproduce_the_kernel(output_count):
    y = (
        np.random.default_rng(0).normal(size=(600, output_count))
        * [1e200, 1, 1e-200][:output_count]
    )
    kernel = Kernel.fit([y])
    standard = y / np.abs(y).max(axis=0)
    distances = pdist(standard / standard.std(axis=0))
    assert kernel.bandwidth == pytest.approx(np.median(distances), rel=0.1)
    exact = 2 - 2 * np.exp(-((distances / kernel.bandwidth) ** 2) / 2)
    assert np.abs(pdist(kernel.compute_features(y), "sqeuclidean") - exact).mean() < 0.005


def test_statistic_and_witness_match_the_dense_formulas(unequal_arms):
    first, second = unequal_arms
    test = weald.mmd_test(first, second, bandwidth=0.8)
    y = np.r_[first.responses, second.responses]
    signed = np.c_[first.weights.toarray(), -second.weights.toarray()]

    def evaluate_kernel(points):
        return np.exp(-cdist(y[:, None], points[:, None], "sqeuclidean") / 2 / 0.8**2 / y.var())

    np.testing.assert_allclose(
        test.statistic, (signed @ evaluate_kernel(y) * signed).sum(1), rtol=0.01
    )
    points = np.linspace(-4, 4, 9)
    band = test.witness(points)
    np.testing.assert_allclose(band.estimate, signed @ evaluate_kernel(points), atol=1e-12)
    np.testing.assert_allclose(band.upper[:, 0] - band.estimate[:, 0], test.critical_value**0.5)


def test_effect_is_detected_and_the_witness_has_its_sign(unequal_arms):
    test = weald.mmd_test(*unequal_arms)
    assert np.mean(test.p_value <= 0.05) > 0.8
    np.testing.assert_array_equal(test.p_value <= 0.05, test.statistic > test.critical_value)
    band = test.witness([-1.5, 1.5])
    assert np.mean((band.upper[:, 0] < 0) & (band.lower[:, 1] > 0)) > 0.5


def test_rejection_rate_of_equal_distributions_is_nominal():
    p_values = np.array([weald.mmd_test(*fit_arms(seed, False)).p_value for seed in range(8)])
    # The tolerances are 3 standard errors over the seeds.
    assert np.mean(p_values <= 0.05) == pytest.approx(0.05, abs=0.03)
    assert np.mean(p_values <= 0.5) == pytest.approx(0.5, abs=0.1)


def test_statistic_is_invariant_to_units_and_argument_order(unequal_arms):
    test = weald.mmd_test(*unequal_arms)
    scaled = weald.mmd_test(*(arm.transform(lambda y: 5e100 * y + 1e101) for arm in unequal_arms))
    np.testing.assert_allclose(scaled.statistic, test.statistic)
    swapped = weald.mmd_test(*unequal_arms[::-1])
    np.testing.assert_allclose(swapped.statistic, test.statistic, rtol=0.15)


def test_rows_of_one_forest_can_be_compared_also_out_of_bag():
    data = weald.datasets.make_varying_correlation(1000, 2)
    forest = weald.DistributionalForest(1000, random_state=0).fit(data.X, data.y)
    dist = forest.predict_distribution([[-0.9, 0], [0.9, 0]])
    test = weald.mmd_test(dist[[0, 0]], dist, bandwidth=0.7)
    assert (test.statistic[0], test.p_value[0]) == (0, 1)
    assert test.p_value[1] < 0.1
    assert test.witness([[1, -1], [1, 1]]).estimate[1] @ [1, -1] > 0
    oob = forest.oob_distribution(data.X)
    assert np.isfinite(weald.mmd_test(oob[:5], oob[5:10]).p_value).all()


def test_a_constant_response_shows_no_difference():
    test = weald.mmd_test(*fit_arms(0, True, 60, np.ones_like))
    assert (test.p_value == 1).all()
    assert "p_value" in repr(test)


def test_pickle_preserves_the_witness(unequal_arms):
    test = weald.mmd_test(*(arm[:3] for arm in unequal_arms))
    restored, points = pickle.loads(pickle.dumps(test)), [-1, 1, 1e9]
    assert repr(restored) == repr(test)
    np.testing.assert_array_equal(restored.witness(points).upper, test.witness(points).upper)


def test_incompatible_arguments_raise(unequal_arms):
    first, second = unequal_arms
    ungrouped = weald.DistributionalForest(20, ci_group_size=1).fit(X_TEST, X_TEST[:, 0])
    for other, message in [
        (second[:3], "second has 3"),
        (second.transform(lambda y: np.c_[y, y]), "second has 2"),
        (second.mean(), "second must be a ConditionalDistribution"),
        (ungrouped.predict_distribution(X_TEST), "ci_group_size"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            weald.mmd_test(first, other)
