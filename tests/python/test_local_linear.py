"""The local linear forest, against explicit ridge regressions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weald

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 4)) * [1, 100, 0.01, 1] + [0, 1e4, 0, 0]
Y = X[:, 0] + np.sin(X[:, 1] / 100) + rng.normal(size=400) / 3


@pytest.mark.parametrize("by_spread", [False, True])
def test_estimate_is_the_weighted_ridge_fit(by_spread):
    weights = rng.uniform(0.5, 2, 400)
    forest = weald.LocalLinearForest(
        100, linear_features=[2, 0, 1], ridge=0.3, penalize_by_spread=by_spread, random_state=0
    ).fit(X, Y, weights)
    kernel = weald.RegressionForest(100, random_state=0).fit(X, Y, weights)
    expected = []
    for x, w in zip(X[:10], kernel.predict_distribution(X[:10]).weights.toarray(), strict=True):
        design = np.c_[np.ones(400), ((X - x) / X.std(axis=0))[:, :3]]
        products = design.T * w @ design
        spreads = np.diag(products) if by_spread else np.trace(products) / 4
        penalty = np.diag(0.3 * spreads * np.array([0, 1, 1, 1]))
        expected.append(np.linalg.solve(products + penalty, design.T * w @ Y)[0])
    assert_allclose(forest.predict(X[:10]), expected, atol=1e-6)


def test_linear_function_is_extrapolated():
    slopes = np.array([2, -0.01, 0, 1])
    forest = weald.LocalLinearForest(100, random_state=0).fit(X, X @ slopes)
    outside = X[:20] + np.array([5, 0, 0, -4])
    assert forest.ridge_ == 0
    assert_allclose(forest.predict(outside), outside @ slopes, atol=1e-4)


def test_selected_ridge_minimizes_the_oob_error():
    def fit_forest(ridge):
        return weald.LocalLinearForest(50, ridge=ridge, random_state=0).fit(X, Y)

    ridges = [0, 0.001, 0.01, 0.05, 0.1, 0.3, 0.5, 0.7, 1, 10]
    errors = [np.mean((fit_forest(ridge).oob_predict(X) - Y) ** 2) for ridge in ridges]
    assert fit_forest("auto").ridge_ == ridges[np.argmin(errors)]


def test_residual_splits_select_the_nonlinear_column():
    x = rng.uniform(-1, 1, (1000, 5))
    truth = 10 * x[:, 0] + 10 * x[:, 1] + 2 * np.cos(4 * x[:, 2])
    y = truth + rng.normal(size=1000) / 2
    plain, residual = (
        weald.LocalLinearForest(100, criterion=criterion, random_state=0).fit(x, y)
        for criterion in ("squared_error", "linear_residuals")
    )
    assert weald.split_frequency_importance(plain).values.argmax() < 2
    assert weald.split_frequency_importance(residual).values.argmax() == 2
    assert np.std(residual.oob_predict(x) - truth) < 0.6 * np.std(plain.oob_predict(x) - truth)


@pytest.mark.parametrize("criterion", ["squared_error", "linear_residuals"])
def test_slopes_with_collinear_constant_missing_and_infinite_columns(criterion):
    table = pd.DataFrame({"x": X[:, 0], "copy": X[:, 0], "one": 1.0, "none": np.nan, "kind": "a"})
    table.loc[:19, ["x", "copy"]] = np.nan
    table["infinite"] = np.where(X[:, 3] > 2, np.inf, X[:, 3])
    forest = weald.LocalLinearForest(100, criterion=criterion, random_state=0)
    forest.fit(table, 3 * table.x.fillna(0))
    assert_array_equal(forest.linear_features_, [0, 1, 2, 5])
    assert_allclose(forest.predict(table), 3 * table.x.fillna(0), atol=0.3)
    assert np.isfinite(forest.predict(table.assign(x=1e308))).all()


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (["kind"], "'kind' is categorical"),
        (["absent"], "the 2 columns of X, got 'absent'"),
        ([2], "the 2 columns of X, got 2"),
        ([True, False], "the 2 columns of X, got True"),
        ([], "for its slopes, got 0"),
    ],
)
def test_invalid_linear_features_raise(features, message):
    table = pd.DataFrame({"x": X[:, 0], "kind": "a"})
    with pytest.raises(ValueError, match=message):
        weald.LocalLinearForest(linear_features=features).fit(table, Y)
