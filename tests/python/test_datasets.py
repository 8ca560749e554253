"""Each simulation's sample follows its stated ground truth."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from weald import datasets

SIMULATORS = [getattr(datasets, name) for name in datasets.__all__ if name.startswith("make_")]
ROW_COUNT = 50_000


@pytest.mark.parametrize("simulate", SIMULATORS)
def test_the_seed_determines_the_sample(simulate):
    first, repeated, other = (simulate(50, random_state=seed) for seed in (1, 1, 2))
    assert_array_equal(first.X, repeated.X)
    assert_array_equal(first.y, repeated.y)
    assert not np.array_equal(first.y, other.y)
    assert len(first.X) == len(first.y) == 50
    assert len(simulate(1).y) == 1


@pytest.mark.parametrize(
    "simulate",
    [
        datasets.make_mean_scale_shift,
        *(partial(datasets.make_distribution_shift, shift=s) for s in ("mean", "scale", "shape")),
        datasets.make_varying_correlation,
        datasets.make_correlated_mean_scale,
        datasets.make_uniform_responses,
        datasets.make_correlated_interactions,
    ],
)
def test_the_sample_follows_the_distribution_given_the_relevant_columns(simulate):
    data = simulate(3000)
    relevant = list(data.relevant)
    X = np.zeros_like(data.X)
    X[:, relevant] = data.X[:, relevant]
    for ranks in data.law(X).cdf(data.y).reshape(3000, -1).T:
        assert stats.kstest(ranks, "uniform").pvalue > 0.001


def test_ground_truths_match_published_values():
    distribution = datasets.make_mean_scale_shift().law(np.array([[0.2, 0.4, 0.0]]))
    assert_allclose(distribution.ppf([0.05, 0.95]), [-2.490, 4.090], atol=1e-3)
    effect = datasets.make_separately_confounded_effect().effect(np.array([[0.7, 0.3, 0.5]]))
    assert_allclose(effect, 2.678, atol=1e-3)
    indices = datasets.make_correlated_interactions().sobol_indices
    assert_allclose(indices, [0.067, 0.067, 0.472, 0.101, 0.101], atol=1e-3)


def test_the_shape_shift_is_from_normal_to_exponential():
    distribution = datasets.make_distribution_shift(shift="shape").law(np.array([[-0.5], [0.5]]))
    assert_allclose(distribution.ppf(0.9), [stats.norm(1).ppf(0.9), stats.expon.ppf(0.9)])


def test_missing_values_depend_on_the_rest_of_the_row():
    complete, data = (datasets.make_mean_scale_shift(5000, missing=m) for m in (False, True))
    is_missing = np.isnan(data.X)
    assert_array_equal(data.y, complete.y)
    assert_array_equal(data.X[~is_missing], complete.X[~is_missing])
    assert is_missing.sum(axis=1).max() == 1
    assert is_missing.any(axis=1).mean() == pytest.approx(0.5, abs=0.03)
    assert np.corrcoef(is_missing.any(axis=1), complete.X.sum(axis=1))[0, 1] > 0.3


def test_correlations():
    data = datasets.make_varying_correlation(ROW_COUNT)
    slope = np.polyfit(data.correlation(data.X), data.y.prod(axis=1), 1)[0]
    assert slope == pytest.approx(1, abs=0.03)
    X = datasets.make_correlated_mean_scale(ROW_COUNT).X
    assert_allclose(np.corrcoef(X.T)[0], [1] + [0.5] * 8 + [0.9], atol=0.02)


@pytest.mark.parametrize("effect", [False, True])
@pytest.mark.parametrize(
    "simulate",
    [
        datasets.make_treatment_effect,
        partial(datasets.make_treatment_effect, confounded=False),
        datasets.make_separately_confounded_effect,
    ],
)
def test_inverse_propensity_weighting_recovers_the_effect(simulate, effect):
    data = simulate(ROW_COUNT, effect=effect)
    propensity = data.propensity(data.X)
    scores = data.y * (data.treatment - propensity) / (propensity * (1 - propensity))
    assert scores.mean() == pytest.approx(data.effect(data.X).mean(), abs=0.05)
    assert data.effect(data.X).any() == effect


def test_the_instrument_recovers_the_effect_and_a_naive_regression_does_not():
    data = datasets.make_instrumented_effect(ROW_COUNT)
    expected = data.effect(data.X).mean()
    covariance = np.cov([data.y, data.treatment, data.instrument])
    assert covariance[0, 2] / covariance[1, 2] == pytest.approx(expected, abs=0.08)
    assert covariance[0, 1] / covariance[1, 1] > expected + 0.3


def test_events_match_the_cumulative_hazard():
    data = datasets.make_survival(ROW_COUNT)
    assert data.event.mean() == pytest.approx(-data.law(data.X).logsf(data.y).mean(), abs=0.01)
    assert data.event.mean() == pytest.approx(2 / 3, abs=0.05)


def test_censoring_weights_recover_the_restricted_mean_effect():
    data = datasets.make_causal_survival(4 * ROW_COUNT)
    time = np.minimum(data.y, data.horizon)
    weight = (data.event | (data.y >= data.horizon)) * np.exp(time / (3 + 2 * data.X[:, 2]))
    propensity = data.propensity(data.X)
    scores = weight * time * (data.treatment - propensity) / (propensity * (1 - propensity))
    assert scores.mean() == pytest.approx(data.effect(data.X).mean(), abs=0.02)


@pytest.mark.parametrize(
    ("simulate", "name", "value"),
    [
        (datasets.make_mean_scale_shift, "n_samples", 0),
        (datasets.make_mean_scale_shift, "n_features", 2),
        (datasets.make_mean_scale_shift, "n_samples", 10.5),
        (datasets.make_distribution_shift, "shift", "skew"),
        (datasets.make_causal_survival, "horizon", 0),
    ],
)
def test_errors_name_the_argument_and_the_value(simulate, name, value):
    with pytest.raises(ValueError, match=f"{name} must be .*, got {value!r}"):
        simulate(**{name: value})
