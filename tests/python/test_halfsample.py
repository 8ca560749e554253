"""Half-sample intervals: against formulas, the estimating equation, and simulated truth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import weald
from weald.halfsample import Ellipsoid, confidence_ellipsoid, group_distributions


@pytest.fixture(scope="module")
def data():
    return weald.datasets.make_varying_correlation(300, 3)


@pytest.fixture(scope="module")
def forest(data):
    return weald.DistributionalForest(1000, random_state=0).fit(data.X, data.y)


def compute_mean(dist):
    return dist.mean()


def compute_doubled_mean(dist):
    """Differs from `predict`, so that its standard error comes from the replicates."""
    return 2 * dist.mean()


def test_default_functional_is_the_estimate_of_predict(forest, data):
    interval = weald.confidence_interval(forest, data.X[:5], level=0.9)
    estimate, error = forest.predict(data.X[:5], return_std_error=True)
    assert_array_equal([interval.estimate, interval.std_error], [estimate, error])
    assert_allclose([interval.lower, interval.upper], stats.norm.interval(0.9, estimate, error))


@pytest.mark.parametrize("oob", [False, True])
def test_mean_has_the_standard_error_of_predict_and_needs_no_replicates(forest, data, oob):
    calls = []
    interval = weald.confidence_interval(
        forest, data.X, lambda d: calls.append(d) or d.mean(), oob=oob
    )
    expected = (forest.oob_predict if oob else forest.predict)(data.X, return_std_error=True)
    assert_array_equal([interval.estimate, interval.std_error], expected)
    assert len(calls) == 1


def test_mean_has_the_same_standard_error_among_other_quantities(forest, data):
    def compute_std_error(functional):
        return weald.confidence_interval(forest, data.X[:4], functional).std_error

    expected = np.c_[compute_std_error(lambda d: d.std()), compute_std_error(None)[:, 1]]
    assert_array_equal(compute_std_error(lambda d: np.c_[d.std(), d.mean()[:, 1]]), expected)


def test_quantile_has_the_standard_error_of_a_quantile_forests_predict(data):
    forest = weald.QuantileForest(200, quantiles=[0.8, 0.1], random_state=0)
    forest.fit(data.X, data.y[:, 0])
    interval = weald.confidence_interval(forest, data.X[:4], lambda d: d.quantile([0.8, 0.1]))
    expected = forest.predict(data.X[:4], return_std_error=True)
    assert_array_equal([interval.estimate, interval.std_error], expected)


@pytest.mark.parametrize("value", [0, 3])
def test_quantity_that_equals_a_constant_output_keeps_its_standard_error(value):
    y = np.c_[np.full(99, value), value + np.resize([-1, 0, 1], 99)]
    forest = weald.DistributionalForest(200, max_samples=0.1, random_state=0)
    interval = weald.confidence_interval(
        forest.fit(np.zeros((99, 1)), y), [[0]], lambda d: d.quantile(0.5)[:, 1]
    )
    assert interval.estimate == value
    assert interval.std_error > 0.01


@pytest.mark.parametrize("oob", [False, True])
def test_replicates_agree_with_the_estimating_equation(forest, data, oob):
    doubled = weald.confidence_interval(forest, data.X, compute_doubled_mean, oob=oob)
    expected = weald.confidence_interval(forest, data.X, oob=oob)
    assert np.mean(doubled.sampling_error / 2 / expected.sampling_error) == pytest.approx(
        1.05, abs=0.12
    )


def test_replicate_variance_is_the_posterior_mean_plus_the_finite_forest_term(data):
    forest = weald.DistributionalForest(200, random_state=0).fit(data.X, data.y)
    values = []
    interval = weald.confidence_interval(
        forest, data.X[:3], lambda d: values.append(d.std()) or values[-1], bias_aware=False
    )
    first, second = np.array(values[1:201:2]), np.array(values[2:201:2])
    between = np.mean(((first + second) / 2 - interval.estimate) ** 2, axis=0)
    noise = np.mean(((first - second) / 2) ** 2, axis=0)
    scale = np.maximum(between, noise) * np.sqrt(2 / 100)
    posterior = stats.truncnorm((noise - between) / scale, np.inf, between - noise, scale)
    assert_allclose(interval.std_error**2, posterior.mean() + between / 100, rtol=1e-9)


def test_standard_error_of_an_unconditional_mean_is_the_sample_one():
    y = np.random.default_rng(0).normal(size=400)
    X = np.zeros((400, 1))
    # Trees that draw few rows add noise that would nearly double the result if not subtracted.
    forest = weald.DistributionalForest(8000, ci_group_size=8, max_samples=0.1, random_state=0)
    interval = weald.confidence_interval(forest.fit(X, y), X[:1], compute_doubled_mean)
    assert interval.sampling_error / 2 == pytest.approx(stats.sem(y), rel=0.35)


def test_sampling_errors_of_quantiles_have_their_nominal_coverage():
    X = np.random.default_rng(0).uniform(0.3, 1, (30, 3)) * np.repeat([[1], [-1]], 15, axis=0)
    estimates, errors = [], []
    for seed in range(12):
        data = weald.datasets.make_mean_scale_shift(1000, 3, missing=True, random_state=seed)
        forest = weald.DistributionalForest(1000, random_state=seed).fit(data.X, data.y)
        interval = weald.confidence_interval(forest, X, lambda d: d.quantile([0.1, 0.5, 0.9]))
        estimates.append(interval.estimate)
        errors.append(interval.sampling_error)
    truth = data.law(X).ppf([[0.1], [0.5], [0.9]]).T
    coverage = np.mean(np.abs(estimates - truth) < 1.96 * np.array(errors))
    assert coverage == pytest.approx(0.95, abs=0.036)  # 3 standard errors over the seeds
    assert 0.9 < np.mean(errors) / np.std(estimates, axis=0, ddof=1).mean() < 1.3


def test_standard_errors_scale_without_overflow_and_do_not_depend_on_other_rows(forest, data):
    unscaled = weald.confidence_interval(forest, data.X[:4], lambda d: d.corr())
    assert unscaled.estimate.shape == (4, 2, 2)
    assert (unscaled.std_error[:, 0, 0] < 1e-12).all()
    for unit in 2.0**900, 2.0**-900:
        scaled = weald.confidence_interval(forest, data.X[2:3], lambda d, u=unit: d.corr() * u)
        assert_allclose(scaled.std_error[0, 0, 1] / unit, unscaled.std_error[2, 0, 1])
    for functional in compute_mean, lambda d: d.std():
        assert weald.confidence_interval(forest, data.X[:0], functional).std_error.shape == (0, 2)


def test_group_weights_average_to_the_forest_weights_and_use_half_of_the_rows(forest, data):
    weights = np.array([d.weights.toarray() for d in group_distributions(forest, data.X[:9])])
    assert weights.shape == (100, 9, 300)
    expected = forest.predict_distribution(data.X[:9]).weights.toarray()
    assert_allclose(weights.mean(axis=0), expected, atol=1e-12)
    assert weights.any(axis=1).sum(axis=1).max() <= 150


def test_covariance_follows_a_linear_map(forest, data):
    matrix = np.array([[1, 2, 0], [-1, 0.5, 0]]) * [1e9, 1e-9, 1]
    unscaled = confidence_ellipsoid(forest, data.X[:6])
    mapped = confidence_ellipsoid(forest, data.X[:6], lambda d: d.mean() @ matrix)
    assert_allclose(mapped.covariance, matrix.T @ unscaled.covariance @ matrix, rtol=1e-6)
    assert_allclose(mapped.p_value([0, 0, 0]), unscaled.p_value([0, 0]), rtol=1e-6)
    assert not mapped.contains([0, 0, 1]).any()


def test_covariance_of_one_entry_is_its_variance(forest, data):
    def compute_median(dist):
        return dist.quantile(0.5)[:, 0]

    region = confidence_ellipsoid(forest, data.X, compute_median, oob=True)
    interval = weald.confidence_interval(forest, data.X, compute_median, oob=True)
    assert_allclose(region.std_error[:, 0], interval.std_error)


def test_covariance_has_the_sign_of_the_responses_correlation(forest):
    covariance = confidence_ellipsoid(forest, [[-0.8, 0, 0], [0.8, 0, 0]]).covariance
    assert covariance[0, 0, 1] < 0 < covariance[1, 0, 1]


def test_ellipsoid_has_its_nominal_coverage_and_its_outline_is_the_boundary():
    covariance = np.array([[4, 1.5], [1.5, 1]])
    draws = np.random.default_rng(0).multivariate_normal([1, 2], covariance, 5000)
    regions = Ellipsoid(draws, np.tile(covariance, (5000, 1, 1)), 0.8)
    assert regions.contains([1, 2]).mean() == pytest.approx(0.8, abs=0.02)
    assert_allclose(regions.p_value(regions.outline(7)[..., 1]), 0.2)


@pytest.mark.parametrize(
    ("functional", "message"),
    [
        ("mean", "must be a function"),
        (lambda d: 1.0, "the 3 rows of X first"),
        (lambda d: d.mean().T, "the 3 rows of X first"),
        (lambda d: d, "returned ConditionalDistribution"),
    ],
)
def test_invalid_functional_raises(forest, data, functional, message):
    with pytest.raises((TypeError, ValueError), match=message):
        weald.confidence_interval(forest, data.X[:3], functional)


def test_ellipsoid_with_too_many_entries_raises(forest, data):
    with pytest.raises(ValueError, match="at most 50"):
        confidence_ellipsoid(forest, data.X[:1], lambda d: d.cdf(np.arange(26)))


@pytest.mark.parametrize("call", [weald.confidence_interval, confidence_ellipsoid])
@pytest.mark.parametrize("functional", [None, compute_mean])
def test_error_for_a_forest_without_groups_says_how_to_refit(data, call, functional):
    for forest in weald.DistributionalForest(40, ci_group_size=1), weald.RandomForestRegressor(5):
        with pytest.raises(weald.CapabilityError, match="ci_group_size of at least 2"):
            call(forest.fit(data.X, data.y), data.X[:2], functional)
