"""Outliers, fill values and heavy tails in the response."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weald
from weald import _core

RANDOM = np.random.default_rng(0)
ROW_COUNT = 1500
X, X_TEST = RANDOM.normal(size=(ROW_COUNT, 4)), RANDOM.normal(size=(300, 4))
NOISE = RANDOM.normal(size=(ROW_COUNT, 2))
MAX_FLOAT = np.finfo(float).max
OUTLIERS = {
    "one": [9999],
    "negative fill": [-9.96921e36],
    "largest float": [-MAX_FLOAT, MAX_FLOAT],
    "5% fill": [1e20] * 75,
    "5% distinct": 1e4 * RANDOM.normal(size=75),
}
OPTIONS = [{}, {"scale_nodes": True}, {"scale_response": False}, {"criterion": "cart"}]
TIED_OUTPUTS = {
    "binary": 1.0 * (X[:, 0] > 0),
    "rare binary": 1.0 * (X[:, 0] > 1.9),
    "zero-inflated": np.where(X[:, 0] > 1, 3 + NOISE[:, 0] / 2, 0),
}


def compute_medians(table):
    return np.c_[2 * (table[:, 0] > 0) + table[:, 1], 3 * (table[:, 2] > 0) + table[:, 3]]


Y = compute_medians(X) + NOISE / 2


def insert_outliers(y, outliers):
    result = y.copy()
    result.reshape(len(y), -1)[: len(outliers), 0] = outliers
    return result


def fit_forest(y, **options):
    return weald.DistributionalForest(60, random_state=0, **options).fit(X, y)


def predict_medians(y, **options):
    return fit_forest(y, **options).predict_distribution(X_TEST).quantile(0.5)


def compute_errors(medians):
    return np.median(np.abs(medians - compute_medians(X_TEST)), axis=0)


def test_without_outliers_the_scale_is_the_standard_deviation():
    y = np.column_stack([Y, *TIED_OUTPUTS.values(), np.arange(ROW_COUNT) == 3])
    assert_allclose(_core.compute_robust_scales(y), y.std(axis=0))
    assert_array_equal(_core.shrink_outliers(y, y), y)


def test_the_scale_of_a_constant_is_near_its_magnitude():
    scales = _core.compute_robust_scales(np.tile([0, -3, 2.0**900], (5, 1)))
    assert_array_equal(scales, [1, 2, 2.0**900])


@pytest.mark.parametrize("name", OUTLIERS)
def test_the_scale_omits_outliers_and_shrinking_keeps_their_order(name):
    count = len(OUTLIERS[name])
    y = insert_outliers(Y[:, 0], OUTLIERS[name])
    shrunk = _core.shrink_outliers(y, y).ravel()
    assert_allclose(_core.compute_robust_scales(y), y[count:].std(), rtol=1e-6)
    assert_array_equal(shrunk[count:], y[count:])
    assert np.abs(shrunk).max() < 12 * y[count:].std()
    assert_array_equal(*(np.unique(v, return_inverse=True)[1] for v in (shrunk, y)))


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_outliers_do_not_degrade_any_output(options):
    expected = compute_errors(predict_medians(Y, **options))
    for outliers in OUTLIERS.values():
        errors = compute_errors(predict_medians(insert_outliers(Y, outliers), **options))
        assert (errors < 1.4 * expected).all()


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_powers_of_two_give_the_same_trees_with_outliers(options):
    y = insert_outliers(Y, OUTLIERS["5% distinct"])
    units = 2.0**500 if options == {"scale_response": False} else [2.0**500, 2.0**-500]
    assert_array_equal(*(fit_forest(v, **options).apply(X) for v in (y, y * units)))


@pytest.mark.parametrize("sigma", [2, 4])
@pytest.mark.parametrize("criterion", ["mmd", "cart"])
def test_a_log_normal_output_and_a_normal_one_are_both_learned(sigma, criterion):
    factor = sigma / Y[:, 0].std()
    medians = predict_medians(np.c_[np.exp(factor * Y[:, 0]), Y[:, 1]], criterion=criterion)
    medians[:, 0] = np.log(medians[:, 0]) / factor
    assert (compute_errors(medians) < 0.25).all()


@pytest.mark.parametrize("name", TIED_OUTPUTS)
@pytest.mark.parametrize("count", [1, 75])
def test_a_tied_output_with_fill_values_is_learned(name, count):
    y = insert_outliers(np.c_[TIED_OUTPUTS[name], Y[:, 1]], [1e20] * count)
    rows = [[-1, 0, -1, 0], [2.5, 0, 1, 0]]
    medians = fit_forest(y).predict_distribution(rows).quantile(0.5)
    assert_allclose(medians, [[0, 0], [3 if name == "zero-inflated" else 1, 3]], atol=0.6)


def test_a_distant_cluster_is_still_split():
    y = np.where(X[:, 0] > 0.6, 1e6 * (10 + X[:, 1]), NOISE[:, 0])
    medians = fit_forest(y).predict_distribution([[1.5, -1, 0, 0], [1.5, 1, 0, 0]]).quantile(0.5)
    assert_allclose(medians, [9e6, 11e6], atol=3e5)


@pytest.mark.parametrize("bandwidth", [1e-300, 1e-30])
def test_angles_beyond_the_float_range_give_finite_predictions(bandwidth):
    assert np.isfinite(fit_forest(Y, bandwidth=bandwidth).predict(X_TEST)).all()


def test_causal_distributions_with_a_fill_value():
    treatment = np.arange(ROW_COUNT) % 2
    y = insert_outliers(treatment * compute_medians(X)[:, 0] + NOISE[:, 0] / 2, [-1e20])
    forest = weald.CausalDistributionalForest(100, random_state=0).fit(X, y, treatment=treatment)
    assert np.median(np.abs(forest.predict(X_TEST) - compute_medians(X_TEST)[:, 0])) < 0.25


@pytest.mark.parametrize(
    "name", ["RegressionForest", "RandomForestRegressor", "QuantileForest", "LocalLinearForest"]
)
def test_other_forests_keep_their_precision_far_from_a_fill_value(name):
    forest = getattr(weald, name)(30, random_state=0)
    forest.fit(X, insert_outliers(Y[:, 0], [-9.96921e36]))
    assert np.median(np.abs(forest.predict(X_TEST).ravel() - compute_medians(X_TEST)[:, 0])) < 0.25


def test_mmd_importance_is_robust_to_outliers():
    def compute_importance(y):
        return weald.mmd_importance(fit_forest(y), X, y, max_rows=300).values

    expected = compute_importance(Y)
    for name in "largest float", "5% fill":
        assert_allclose(compute_importance(insert_outliers(Y, OUTLIERS[name])), expected, atol=0.06)


def test_mmd_test_and_its_witness_are_robust_to_a_fill_value():
    def predict_distributions(y):
        forest = weald.DistributionalForest(600, random_state=0).fit(X[:600], y[:600])
        return forest.predict_distribution([[-1, 0, 1, 0], [1, 0, 1, 0]])

    expected, actual = (
        weald.mmd_test(dist[0], dist[1], level=0.9)
        for dist in map(predict_distributions, (Y, insert_outliers(Y, [1e20])))
    )
    assert actual.statistic > actual.critical_value
    assert_allclose(actual.statistic, expected.statistic, rtol=0.15)
    points = [[-1, 3], [3, 3], [50, 3], [1e30, 3]]
    assert_allclose(actual.witness(points).estimate, expected.witness(points).estimate, atol=0.05)
