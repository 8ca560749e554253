"""Intervals of probabilities and correlations are clipped to their bounds, and no others are."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import weald

DATA = weald.datasets.make_varying_correlation(200, 2)
QUERIES = DATA.X[:40]
# The intervals are then so wide that each passes any bound that it does not have.
LEVEL = 1 - 1e-15


@pytest.fixture(scope="module")
def forest():
    return weald.DistributionalForest(100, random_state=0).fit(DATA.X, DATA.y)


def assert_clipped(interval, lower, upper):
    normal = stats.norm.ppf((1 + interval.level) / 2) * interval.std_error
    limits = np.array([interval.estimate - normal, interval.estimate + normal])
    assert (np.abs(limits - 0.5) > 0.5).any()
    assert_allclose([interval.lower, interval.upper], limits.clip(lower, upper), atol=1e-12)


@pytest.mark.parametrize(
    ("functional", "lower", "upper"),
    [
        (lambda d: d.corr()[:, 0, 1], -1, 1),
        (lambda d: d.cdf([-2, 2]), 0, 1),
        (lambda d: 1 - d.cdf(2), 0, 1),
        (lambda d: d[:].joint_cdf([2, 2]), 0, 1),
        (lambda d: d.transform(lambda y: y[:, 0] > 1).mean(), 0, 1),
        (lambda d: np.c_[d.cdf(2)[:, 0], d.std()[:, 0]], [0, -np.inf], [1, np.inf]),
        (lambda d: d.mean(), -np.inf, np.inf),
        (lambda d: 1.5 * d.cdf(0), -np.inf, np.inf),
        (lambda d: np.subtract(*d.cdf(0).T), -np.inf, np.inf),
        (lambda d: np.arctanh(0.99 * d.corr()[:, 0, 1]), -np.inf, np.inf),
    ],
)
def test_functional_is_clipped_only_where_it_is_bounded(forest, functional, lower, upper):
    interval = weald.confidence_interval(forest, QUERIES, functional, level=LEVEL)
    assert_clipped(interval, lower, upper)


def test_quantity_that_equals_a_probability_by_coincidence_is_not_clipped():
    counts = np.random.default_rng(0).poisson(1.2, len(DATA.X))
    forest = weald.DistributionalForest(100, random_state=0).fit(DATA.X, counts)
    interval = weald.confidence_interval(
        forest, QUERIES, lambda d: np.c_[d.quantile(0.5), d.cdf(99)], level=LEVEL
    )
    is_one = interval.estimate[:, 0] == interval.estimate[:, 1]
    assert is_one.any()
    assert (interval.upper[is_one, 0] > 1).all()


@pytest.mark.parametrize("estimator", [weald.ProbabilityForest, weald.RegressionForest])
@pytest.mark.parametrize("bias_aware", [True, False])
def test_probability_of_a_rare_class_is_clipped(estimator, bias_aware):
    forest = estimator(100, random_state=0).fit(DATA.X, (DATA.y[:, 0] > 1.7).astype(int))
    assert_clipped(weald.confidence_interval(forest, QUERIES, bias_aware=bias_aware), 0, 1)


def test_probability_estimated_as_0_has_about_the_interval_of_the_rule_of_three(forest, survival):
    classifier = weald.ProbabilityForest(100, random_state=0).fit(DATA.X, DATA.X[:, 0] > 0)
    survival_forest, X, _ = survival
    curves = weald.Estimate(*survival_forest.predict_survival(X, [0, 1e-9], True))
    tail = weald.confidence_interval(forest, QUERIES, lambda d: 1 - d.cdf(9))
    size = forest.predict_distribution(QUERIES).effective_size().mean()
    assert_allclose(tail.sampling_error, 0, atol=1e-12)
    assert_allclose(tail.upper, 3 / size, rtol=0.6)
    assert weald.confidence_interval(classifier, [[-1, 0]]).upper[0, 1] > 0.02
    assert (curves.lower[:, 0] == 1).all()
    assert (curves.lower[:, 1] < 0.99).all()


@pytest.fixture(scope="module")
def survival():
    data = weald.datasets.make_survival(200, 3)
    forest = weald.SurvivalForest(100, random_state=0).fit(data.X, data.y, event=data.event)
    return forest, data.X[:10], np.linspace(0, 3, 30)


def test_survival_band_and_its_slices_are_clipped(survival):
    forest, X, times = survival
    curves, errors = forest.predict_survival(X, times, return_std_error=True)
    assert_clipped(weald.Estimate(curves, errors), 0, 1)
    assert_clipped(weald.Estimate(1 - curves[2], errors[2]), 0, 1)
    assert_clipped(weald.Estimate(*forest.predict_cumulative_hazard(X, times, True)), 0, np.inf)
    _, expected = forest.predict_survival(X, times, return_std_error=True, bias_aware=False)
    assert_array_equal(weald.Estimate(curves[2], errors[2]).sampling_error, expected[2])


def test_errors_of_another_quantity_lose_the_bounds(survival):
    forest, X, times = survival
    curves, errors = forest.predict_survival(X, times, return_std_error=True)
    assert type(errors + 0) is type(pickle.loads(pickle.dumps(errors))) is np.ndarray
    assert type(errors.max()) is np.float64
    assert_clipped(weald.Estimate(curves / 2, errors / 2), -np.inf, np.inf)
    assert_clipped(weald.Estimate(100 * curves, errors), -np.inf, np.inf)
    errors /= 2
    assert_clipped(weald.Estimate(curves / 2, errors), -np.inf, np.inf)


def test_estimate_from_plain_numbers_has_only_sampling_error():
    estimate = weald.Estimate(0.1, 0.2)
    assert (estimate.sampling_error, estimate.bounds) == (0.2, None)
    assert weald.Estimate(0.1, 0.2, bounds=(0, 1)).lower == 0
