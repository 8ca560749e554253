"""ccp_alpha, against scikit-learn's trees and against all subtrees."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import weald

RNG = np.random.default_rng(0)
X = RNG.uniform(size=(300, 3))
Y = np.exp(2 * X[:, 0] + np.sin(6 * X[:, 1]) + RNG.normal(size=300) / 2)
LABELS = np.digitize(Y, [2, 5])
WEIGHTS = RNG.uniform(1, 2, size=300)
CLASS_CRITERIA = ["gini", "entropy"]


def list_subtrees(tree, node=0):
    """Return the weighted impurity and the leaf count of every subtree."""
    weight = tree.weighted_n_node_samples[node] / tree.weighted_n_node_samples[0]
    subtrees = [(weight * tree.impurity[node], 1)]
    if tree.children_left[node] >= 0:
        children = tree.children_left[node], tree.children_right[node]
        pairs = product(*(list_subtrees(tree, child) for child in children))
        subtrees += [(left[0] + right[0], left[1] + right[1]) for left, right in pairs]
    return subtrees


def predict_values(estimator, x):
    return getattr(estimator, "predict_proba", estimator.predict)(x)


@pytest.mark.parametrize(
    "criterion", [*CLASS_CRITERIA, "squared_error", "poisson", "absolute_error"]
)
@pytest.mark.parametrize("output_count", [1, 2])
def test_pruned_trees_are_those_of_scikit_learn(criterion, output_count):
    is_classifier = criterion in CLASS_CRITERIA
    y = np.c_[LABELS, X[:, 2] > 0.4] if is_classifier else np.c_[Y, 9 * X[:, 2]]
    # In 48 rows the search is exact.
    data = X[:48], y[:48, :output_count].squeeze(), WEIGHTS[:48]
    settings = {
        "criterion": criterion,
        "max_features": None,
        "min_samples_leaf": 3,
        "random_state": 0,
    }
    reference = (DecisionTreeClassifier if is_classifier else DecisionTreeRegressor)(**settings)
    cls = weald.RandomForestClassifier if is_classifier else weald.RandomForestRegressor
    alphas = np.unique(reference.cost_complexity_pruning_path(*data).ccp_alphas)
    assert len(alphas) > 3
    # At an alpha of the path, the tie prunes.
    for alpha in [*alphas[alphas > 1e-9], *(alphas[1:] + alphas[:-1]) / 2]:
        reference.set_params(ccp_alpha=alpha).fit(*data)
        forest = cls(1, bootstrap=False, ccp_alpha=alpha, **settings).fit(*data)
        assert forest.tree(0).n_leaves == reference.get_n_leaves()
        actual, expected = (
            np.hstack(predict_values(e, X[:48])[:])
            if is_classifier and output_count > 1
            else predict_values(e, X[:48])
            for e in (forest, reference)
        )
        assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("RandomForestRegressor", {"max_depth": 4}),
        ("RandomForestRegressor", {"max_depth": 4, "criterion": "gamma"}),
        ("RandomForestRegressor", {"max_depth": 4, "criterion": "tweedie"}),
        ("RandomForestRegressor", {"max_leaf_nodes": 14, "criterion": "absolute_error"}),
        ("ExtraTreesRegressor", {"max_depth": 4, "monotonic_cst": [1, 0, 0]}),
        ("RandomForestClassifier", {"max_leaf_nodes": 14, "class_weight": "balanced_subsample"}),
        ("ExtraTreesClassifier", {"max_depth": 4, "criterion": "entropy"}),
    ],
)
def test_the_pruned_tree_is_the_best_subtree_of_the_full_tree(name, settings):
    def fit_tree(alpha):
        forest = getattr(weald, name)(1, ccp_alpha=alpha, random_state=1, **settings)
        return forest.fit(X, LABELS if "Classifier" in name else Y, WEIGHTS).tree(0)

    subtrees = list_subtrees(fit_tree(0))
    leaf_counts = set()
    for alpha in subtrees[0][0] * np.geomspace(1e-3, 1, 8):
        expected = min(subtrees, key=lambda subtree: subtree[0] + alpha * subtree[1])
        assert_allclose(list_subtrees(fit_tree(alpha))[-1], expected, rtol=1e-6)
        leaf_counts.add(expected[1])
    assert len(leaf_counts) > 3


def test_a_split_that_gains_nothing_is_kept_for_its_children():
    x = np.array(list(product([0, 1], repeat=2)) * 5)
    forest = weald.RandomForestClassifier(1, bootstrap=False, ccp_alpha=0.16)
    assert forest.fit(x, x[:, 0] ^ x[:, 1]).tree(0).n_leaves == 4
    assert forest.set_params(ccp_alpha=0.17).fit(x, x[:, 0] ^ x[:, 1]).tree(0).n_leaves == 1


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
def test_a_tree_pruned_to_its_root_split_equals_a_stump(criterion):
    y = 100 * (X[:, 0] > 0.5) + Y
    forests = [
        weald.RandomForestRegressor(4, criterion=criterion, random_state=0, **settings).fit(X, y)
        for settings in ({"ccp_alpha": 20}, {"max_depth": 1})
    ]
    assert_array_equal(*(forest.predict(X) for forest in forests))
    assert_array_equal(*(f.predict_distribution(X).prediction_interval(0.9) for f in forests))


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
def test_pruning_keeps_monotone_constraints(criterion):
    settings = {"criterion": criterion, "monotonic_cst": [0, -1, 0], "ccp_alpha": 0.01}
    forest = weald.RandomForestRegressor(3, random_state=0, **settings).fit(X, Y)
    grid = np.repeat(X[:30, None], 25, axis=1)
    grid[:, :, 1] = np.linspace(0, 1, 25)
    steps = np.diff(forest.predict(grid.reshape(-1, 3)).reshape(30, 25))
    assert steps.min() < -0.5 < steps.max() < 1e-12
