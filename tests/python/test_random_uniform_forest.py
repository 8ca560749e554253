"""Extra-trees that draw their candidate columns with replacement."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import weald

RNG = np.random.default_rng(0)
X = RNG.uniform(size=(200, 3))


def fit_stumps(x, y, tree_count=1500, **parameters):
    settings = {"max_depth": 1, "bootstrap_features": True, "random_state": 0} | parameters
    return weald.ExtraTreesRegressor(tree_count, **settings).fit(x, y)


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("weight", [1, 3])
def test_a_column_is_a_candidate_with_the_probability_of_independent_draws(is_sparse, weight):
    # Every column varies, and column 0 wins whenever it is drawn.
    x = np.zeros((200, 30)) if is_sparse else RNG.uniform(size=(200, 30))
    x[:, 0] = np.arange(200) < 5
    x[np.arange(10, 39), np.arange(1, 30)] = 1
    weights = np.r_[weight, np.ones(29)]
    table = sparse.csr_array(x) if is_sparse else x
    forest = fit_stumps(table, x[:, 0], max_features=4 / 3, feature_weights=weights)
    fraction = weald._core.count_splits(forest.get_fitted_forest().model, 1)[0, 0] / 1500
    assert fraction == pytest.approx(1 - (1 - weight / weights.sum()) ** 40, abs=0.035)


@pytest.mark.parametrize("count", [1, 4, 20])
def test_each_draw_has_its_own_threshold(count):
    x = np.linspace(0, 1, 200)[:, None]
    forest = fit_stumps(x, 1.0 * (x[:, 0] == 1), 600, max_features=count)
    # The best is the largest of `count` uniform thresholds.
    left_fractions = (forest.apply(x) == 1).mean(axis=0)
    assert left_fractions.mean() == pytest.approx(count / (count + 1), abs=0.03)


def test_each_draw_of_a_category_has_its_own_levels():
    codes = np.arange(60) % 4
    table, y = pd.DataFrame({"level": pd.Categorical(codes)}), 1.0 * (codes % 2)
    assert_array_equal(fit_stumps(table, y, 20, max_features=150).predict(table), y)
    assert np.abs(fit_stumps(table, y, 20, max_features=1).predict(table) - y).min() > 0


def test_full_trees_fit_their_rows_despite_constant_columns():
    x, labels = np.c_[np.ones((200, 20)), X], RNG.integers(3, size=200)
    forest = weald.ExtraTreesClassifier(3, bootstrap_features=True, max_features=2, random_state=0)
    assert_allclose(forest.fit(x, labels).predict_proba(x), np.eye(3)[labels])


def test_invalid_candidate_counts_are_rejected():
    with pytest.raises(ValueError, match=r"max_features=1\.5 .* needs bootstrap_features=True"):
        weald.ExtraTreesRegressor(max_features=1.5).fit(X, X[:, 0])
    for count in 3001, 1e300:
        with pytest.raises(ValueError, match="max_features must give at most 3,000 candidates"):
            fit_stumps(X, X[:, 0], max_features=count)
