"""The hedged forest and its weights, against a general solver and an oracle."""

import numpy as np
import pytest
from forests import load_as_native
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from sklearn.datasets import make_friedman1

import weald
from weald.forests.composite.hedging import minimize_risk, shrink_covariance

X, Y = make_friedman1(200, noise=0.5, random_state=0)
X_NEW, Y_NEW = make_friedman1(1000, noise=0.5, random_state=1)


@pytest.mark.parametrize("leverage", [1, 1.3, 50])
def test_weights_match_a_general_solver(leverage):
    rng = np.random.default_rng(0)
    residuals = rng.normal(size=(60, 12)) + 2 * rng.normal(size=(60, 1)) * rng.uniform(1, 3, 12)
    risk = residuals.T @ residuals / 60
    signs = np.hstack([np.eye(12), -np.eye(12)])
    best = minimize(
        lambda parts: (signs @ parts) @ risk @ (signs @ parts),
        np.r_[np.full(12, 1 / 12), np.zeros(12)],
        bounds=[(0, None)] * 24,
        constraints=[
            {"type": "eq", "fun": lambda parts: (signs @ parts).sum() - 1},
            {"type": "ineq", "fun": lambda parts: leverage - parts.sum()},
        ],
        method="SLSQP",
        tol=1e-13,
    )
    assert_allclose(minimize_risk(risk, leverage), signs @ best.x, atol=1e-4)


@pytest.mark.parametrize("row_count", [40, 101, 400])
def test_shrinkage_approaches_the_oracle_eigenvalues(row_count):
    truth = np.diag(np.repeat([1.0, 3, 10], [20, 40, 40]))
    sample = np.cov(
        np.random.default_rng(0).normal(size=(row_count, 100)) @ truth**0.5, rowvar=False
    )
    vectors = np.linalg.eigh(sample)[1]
    oracle = (vectors * np.diag(vectors.T @ truth @ vectors)) @ vectors.T
    raw, shrunk, minimum = (
        np.sum((estimate - truth) ** 2)
        for estimate in (sample, shrink_covariance(sample, row_count - 1), oracle)
    )
    assert raw - shrunk > 0.8 * (raw - minimum)


def test_hedging_lowers_the_error_on_a_small_sample_with_a_strong_signal(tmp_path):
    forest = weald.HedgedForestRegressor(200, random_state=0).fit(X, Y)
    weights = forest.tree_weights_
    assert weights.sum() == pytest.approx(1)
    assert 1 < np.abs(weights).sum() <= 2 + 1e-9
    by_tree = np.array([tree.predict(X_NEW) for tree in forest.estimators_])
    assert_allclose(forest.predict(X_NEW), weights @ by_tree)
    hedged, plain = (
        np.std(estimate - Y_NEW) for estimate in (weights @ by_tree, by_tree.mean(axis=0))
    )
    assert hedged < 0.95 * plain
    forest.save(tmp_path / "model")
    for loaded in weald.load(tmp_path / "model"), load_as_native(forest, tmp_path):
        assert type(loaded) is weald.HedgedForestRegressor
        assert_array_equal(loaded.tree_weights_, weights)
        assert_array_equal(loaded.predict(X), forest.predict(X))


def test_weights_ignore_scale_batch_size_and_zero_weight_rows(monkeypatch):
    def fit_weights(*arguments):
        return weald.HedgedForestRegressor(30, random_state=0).fit(*arguments).tree_weights_

    expected = fit_weights(X, Y)
    assert_array_equal(fit_weights(X, Y * 2.0**600), expected)
    monkeypatch.setattr("weald.forests.composite.hedged._MAX_BATCH_VALUES", 1000)
    padded = np.r_[X, X_NEW[:9]], np.r_[Y, np.full(9, 1e30)], np.arange(209) < 200
    assert_allclose(fit_weights(*padded), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("x", "y", "params"),
    [
        (X, np.full(200, 0.1), {}),
        (X[:1], Y[:1], {}),
        (X, Y, {"bootstrap": False, "max_features": None, "min_samples_split": 2}),
        (X[:, :1] > 0.5, X[:, 0] > 0.5, {}),
    ],
)
def test_trees_without_residuals_get_equal_weights(x, y, params):
    forest = weald.HedgedForestRegressor(20, random_state=0, **params).fit(x, y)
    assert_allclose(forest.tree_weights_, 1 / 20)
    assert_allclose(forest.predict(x), y * 1.0, rtol=1e-12)


def test_single_tree_predicts_as_a_random_forest():
    params = {"max_features": 3, "min_samples_split": 6, "random_state": 0}
    forest = weald.HedgedForestRegressor(1, **params).fit(X, Y)
    expected = weald.RandomForestRegressor(1, **params).fit(X, Y).predict(X_NEW)
    assert_allclose(forest.tree_weights_, [1])
    assert_allclose(forest.predict(X_NEW), expected)


def test_weights_move_constant_trees_towards_the_mean():
    # No tree can split, and the mean is the constant with the least squared error.
    forest = weald.HedgedForestRegressor(20, random_state=0).fit(X[:2], Y[:2])
    assert forest.tree_weights_.sum() == pytest.approx(1)
    unweighted = np.mean([tree.predict(X[:1]) for tree in forest])
    assert abs(forest.predict(X[:1]).item() - Y[:2].mean()) < abs(unweighted - Y[:2].mean())


def test_infeasible_leverage_raises():
    with pytest.raises(ValueError, match="max_leverage"):
        weald.HedgedForestRegressor(max_leverage=0.9).fit(X, Y)
