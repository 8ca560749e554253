"""criterion="absolute_error", against brute force and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from forests import load_as_native
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor

import weald

RNG = np.random.default_rng(0)
X = RNG.uniform(size=(400, 4))
Y = 3 * X[:, 0] + np.sin(6 * X[:, 1]) + RNG.standard_t(2, size=400) / 3
WEIGHTS = RNG.integers(1, 5, size=400)


def make_forest(n_estimators=1, cls=weald.RandomForestRegressor, **parameters):
    defaults = {"criterion": "absolute_error", "bootstrap": False, "random_state": 0}
    return cls(n_estimators, **defaults | parameters)


def compute_loss(y, weights):
    """The least absolute error about any of the values, summed over the outputs."""
    errors = np.abs(y[:, None] - y).reshape(len(y), len(y), -1)
    return np.tensordot(weights, errors, 1).min(axis=0).sum()


def compute_split_loss(is_left, y, weights):
    return sum(compute_loss(y[side], weights[side]) for side in (is_left, ~is_left))


@pytest.mark.parametrize("seed", range(24))
def test_a_split_of_a_small_node_is_optimal(seed):
    rng = np.random.default_rng(seed)
    row_count, output_count = 2 * seed + 2, 1 + seed % 3
    x, y = rng.normal(size=(row_count, 3)), rng.standard_cauchy((row_count, output_count))
    y = y.round() if seed % 4 == 3 else y
    x[1:, 0][rng.random(row_count - 1) < seed % 2 / 4] = np.nan
    weights = rng.uniform(0.1, 2, row_count) if seed % 5 < 2 else np.ones(row_count)
    masks = [(c <= t) | (np.isnan(c) & side) for c in x.T for t in c for side in (False, True)]
    expected = min(compute_split_loss(m, y, weights) for m in masks if 0 < m.sum() < row_count)
    stump = make_forest(max_depth=1).fit(x, y.squeeze(), weights)
    errors = np.abs(stump.predict(x).reshape(y.shape) - y)
    assert (weights @ errors).sum() == pytest.approx(expected, rel=1e-5, abs=1e-12)


@pytest.mark.parametrize("y", [Y, Y.round().clip(-3, 6), np.maximum(Y - 1.5, 0)])
def test_a_split_of_a_large_node_is_nearly_optimal(y):
    stumps = (
        make_forest(max_depth=1),
        DecisionTreeRegressor(criterion="absolute_error", max_depth=1),
    )
    root_loss = compute_loss(y, WEIGHTS)
    gain, expected = (
        root_loss - WEIGHTS @ np.abs(s.fit(X, y, WEIGHTS).predict(X) - y) for s in stumps
    )
    assert 0.97 * expected < gain < expected + 1e-9


@pytest.mark.parametrize("cls", [weald.RandomForestRegressor, weald.ExtraTreesRegressor])
def test_nodes_have_the_medians_and_errors_of_their_draws(cls):
    y = np.c_[Y, X[:, 2] ** 3]
    forest = make_forest(2, cls, bootstrap=True, min_samples_leaf=9).fit(X, y)
    for estimator, rows in zip(forest, forest.estimators_samples_, strict=True):
        paths = estimator.decision_path(X[rows]).toarray().T.astype(bool)
        medians = np.array([np.median(y[rows][path], axis=0) for path in paths])
        errors = [np.abs(y[rows][p] - m).mean() for p, m in zip(paths, medians, strict=True)]
        assert_allclose(estimator.tree_.value[:, :, 0], medians)
        assert_allclose(estimator.tree_.impurity, errors)
        assert_allclose(estimator.predict(X), medians[estimator.apply(X)])
    assert_allclose(forest.predict(X), (forest[0].predict(X) + forest[1].predict(X)) / 2)


def test_min_impurity_decrease_has_the_units_of_scikit_learn():
    tree = make_forest(max_depth=1).fit(X, np.c_[Y, -Y] * 100, WEIGHTS).tree(0)
    totals = tree.impurity * tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]
    decrease = totals[0] - totals[1] - totals[2]
    for factor, expected in (1 - 1e-6, 2), (1 + 1e-6, 1):
        forest = make_forest(max_depth=1, min_impurity_decrease=factor * decrease)
        assert forest.fit(X, np.c_[Y, -Y] * 100, WEIGHTS).tree(0).n_leaves == expected


def test_monotone_trees_are_those_of_scikit_learn():
    for rows in np.arange(400).reshape(10, 40):
        settings = {"monotonic_cst": [1, -1, 0, 1], "max_depth": 2, "min_samples_leaf": 4}
        # Random weights leave no ties between splits.
        data = X[rows], Y[rows], RNG.uniform(1, 2, 40)
        expected = DecisionTreeRegressor(criterion="absolute_error", **settings).fit(*data)
        assert_allclose(
            make_forest(**settings).fit(*data).predict(X[rows]), expected.predict(X[rows])
        )


def test_a_monotone_forest_is_monotone_and_learns():
    forest = make_forest(5, bootstrap=True, monotonic_cst=[1, -1, 0, 0]).fit(X, Y)
    for column, sign in (0, 1), (1, -1):
        grid = np.repeat(X[:30, None], 25, axis=1)
        grid[:, :, column] = np.linspace(0, 1, 25)
        curves = sign * forest.predict(grid.reshape(-1, 4)).reshape(30, 25)
        assert np.diff(curves).min() > -1e-12
        assert (curves[:, -1] - curves[:, 0]).mean() > 1


def test_the_size_of_outliers_and_the_units_change_little():
    def compute_error(y, scale=1.0):
        forest = make_forest(10, bootstrap=True, min_samples_leaf=10).fit(X, y * scale)
        return np.median(np.abs(forest.predict(X) / scale - Y))

    expected = compute_error(Y)
    assert compute_error(Y, 2.0**900) == expected == compute_error(Y, 2.0**-900)
    assert compute_error(np.where(np.arange(400) % 40 == 0, 1e12, Y)) < 1.25 * expected
    assert_array_equal(make_forest().fit(X, np.full(400, 0.1)).predict(X), 0.1)


def test_responses_whose_sum_could_overflow_are_rejected():
    with pytest.raises(ValueError, match=r"requires \|y\| <= 1e300, got 1e\+308"):
        make_forest().fit(X, np.sign(Y) * 1e308)


def test_splits_that_move_no_median_keep_a_tree_shallow():
    x = np.arange(3000.0)[:, None]
    y = (x[:, 0] > 1000) & (x[:, 0] < 1100)
    forest = make_forest().fit(x, 1.0 * y)
    assert forest.tree(0).n_leaves == 3
    assert_array_equal(forest.predict(x), y)


def test_categories_and_sparse_tables():
    codes = np.arange(400) % 9
    table, y = pd.DataFrame({"level": pd.Categorical(codes)}), 5.0 * (codes % 3 == 1)
    assert_array_equal(
        make_forest(max_depth=1).fit(table, np.where(X[:, 0] < 0.05, 99, y)).predict(table), y
    )
    table = sparse.random_array((400, 40), density=0.03, rng=0, format="csr")
    y = table[:, [7]].toarray()[:, 0]
    assert_array_equal(make_forest().fit(table, y).predict(table), y)


def test_analyses_read_the_medians(tmp_path):
    forest = make_forest(30, bootstrap=True, min_samples_leaf=8, oob_score=True).fit(X, Y)
    by_tree = np.array([estimator.predict(X) for estimator in forest])
    is_oob = [~np.isin(range(400), rows) for rows in forest.estimators_samples_]
    assert_allclose(forest.oob_prediction_, np.average(by_tree, axis=0, weights=is_oob))
    shap = weald.compute_shap_values(forest, X[:5])
    assert_allclose(shap.values.sum(axis=1) + shap.base_values, forest.predict(X[:5]))
    assert_array_equal(load_as_native(forest, tmp_path).predict(X), forest.predict(X))
    assert weald.oob_permutation_importance(forest, X, Y).argsort()[:2].tolist() == [0, 1]
    assert forest.feature_importances_[:2].sum() > 0.85
    # The distribution is that of the leaves' rows, whose mean is no median.
    distribution = forest.predict_distribution(X[:5])
    expected = np.zeros(5)
    for estimator, rows in zip(forest, forest.estimators_samples_, strict=True):
        is_neighbor = estimator.apply(X[:5])[:, None] == estimator.apply(X[rows])
        expected += is_neighbor @ Y[rows] / is_neighbor.sum(axis=1) / 30
    assert_allclose(distribution.mean(), expected)
