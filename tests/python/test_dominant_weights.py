"""Trees still split when a few sample weights are far larger than the others."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import ensemble

import weald

RNG = np.random.default_rng(0)
X, X_TEST = RNG.normal(size=(2, 1000, 4))
MEAN, MEAN_TEST = (2 * (x[:, 0] > 0) + x[:, 1] for x in (X, X_TEST))
Y = MEAN + 0.5 * RNG.normal(size=1000)
INDEX = np.arange(1000)
WEIGHTS = {
    "one_1e8": np.where(INDEX == 7, 1e8, 1),
    "one_1e10": np.where(INDEX == 7, 1e10, 1),
    "one_1e30": np.where(INDEX == 7, 1e30, 1),
    "five": np.where(INDEX < 5, 1e10, 1),
    "two_scales": np.r_[1e12, 1e6, np.ones(998)],
    "log_uniform": 10 ** RNG.uniform(-12, 12, 1000),
    "class_1e6": np.where(Y > 1, 1e6, 1),
    "class_1e10": np.where(Y > 1, 1e10, 1),
}


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("family", ["ExtraTrees", "RandomForest"])
@pytest.mark.parametrize("task", ["Regressor", "Classifier"])
def test_scores_match_scikit_learn(family, task, weights):
    y, y_test = (Y, MEAN_TEST) if task == "Regressor" else (Y > 1, MEAN_TEST > 1)
    expected, actual = (
        getattr(library, family + task)(15, bootstrap=False, max_features=2, random_state=0)
        .fit(X, y, WEIGHTS[weights])
        .score(X_TEST, y_test)
        for library in (ensemble, weald)
    )
    assert actual > expected - 0.04


@pytest.mark.parametrize("weights", WEIGHTS)
def test_full_trees_interpolate_every_row(weights):
    forest = weald.ExtraTreesRegressor(2, random_state=0).fit(X, Y, WEIGHTS[weights])
    assert_allclose(forest.predict(X), Y, atol=1e-6)


def test_min_weight_fraction_leaf_uses_the_uncapped_weights():
    forest = weald.RandomForestRegressor(
        2, bootstrap=False, min_weight_fraction_leaf=1e-8, random_state=0
    )
    weights = WEIGHTS["one_1e10"]
    for leaves in forest.fit(X, Y, weights).apply(X).T:
        assert 100 <= np.bincount(leaves, weights)[leaves].min() < 1000


def test_monotone_constraints_hold():
    reference, forest = (
        library.ExtraTreesRegressor(30, monotonic_cst=[1, 1, 0, 0], random_state=0).fit(
            X, Y, WEIGHTS["five"]
        )
        for library in (ensemble, weald)
    )
    assert (forest.predict(X_TEST + np.array([0.3, 0.3, 0, 0])) >= forest.predict(X_TEST)).all()
    assert forest.score(X_TEST, MEAN_TEST) > reference.score(X_TEST, MEAN_TEST) - 0.04


def test_every_honest_tree_splits():
    forest = weald.RegressionForest(40, random_state=0).fit(X, Y, WEIGHTS["one_1e10"])
    assert forest.apply(X).max(axis=0).min() > 10
    assert forest.score(X_TEST, MEAN_TEST) > 0.9
