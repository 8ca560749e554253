"""Where growth is deterministic, weald's trees are scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, metrics
from sklearn.tree import export_graphviz, export_text, plot_tree

import weald

rng = np.random.default_rng(0)
# The search is exact where a column has few enough values.
X = rng.integers(-12, 12, size=(200, 4)) / 8
X_NEW = rng.normal(size=(200, 4)).astype(np.float32)
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=200) / 2
WEIGHTS = rng.integers(512, 3072, 200) / 1024  # Exact sums, or scikit-learn splits pure nodes.
LABELS = np.array(["b", "c", "a"])[np.digitize(SIGNAL, [-0.5, 1])]
COUNTS = rng.poisson(np.exp(SIGNAL / 2)) * rng.uniform(1, 2, 200)
ONE_TREE = {"n_estimators": 1, "bootstrap": False, "max_features": None, "random_state": 0}
SIZE_LIMITS = [
    {"max_depth": 3},
    {"min_samples_leaf": 12},
    {"min_samples_leaf": 0.07},
    {"min_samples_split": 0.3},
    {"min_weight_fraction_leaf": 0.08},
    {"max_leaf_nodes": 7},
    {"min_impurity_decrease": 0.02},
]


def fit_both_libraries(name, y, weights=None, X=X, **params):
    forests = (getattr(library, name)(**ONE_TREE | params) for library in (weald, ensemble))
    return [forest.fit(X, y, sample_weight=weights) for forest in forests]


def list_preorder_nodes(tree, node=0):
    if tree.children_left[node] < 0:
        return [node]
    left, right = tree.children_left[node], tree.children_right[node]
    return [node, *list_preorder_nodes(tree, left), *list_preorder_nodes(tree, right)]


def assert_same_tree(actual, expected):
    actual_tree, expected_tree = actual.estimators_[0].tree_, expected.estimators_[0].tree_
    a, b = list_preorder_nodes(actual_tree), list_preorder_nodes(expected_tree)
    assert len(a) > 1
    for name in "feature", "n_node_samples":
        assert_array_equal(getattr(actual_tree, name)[a], getattr(expected_tree, name)[b])
    for name in "threshold", "value", "impurity":
        assert_allclose(
            getattr(actual_tree, name)[a], getattr(expected_tree, name)[b], rtol=1e-5, atol=1e-6
        )
    for importances in actual.feature_importances_, actual.estimators_[0].feature_importances_:
        assert_allclose(importances, expected.feature_importances_, atol=1e-4)
    paths = [forest.decision_path(X_NEW)[0].toarray() for forest in (actual, expected)]
    assert_array_equal(paths[0][:, a], paths[1][:, b])


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("size", SIZE_LIMITS, ids=str)
@pytest.mark.parametrize(
    ("y", "criterion"),
    [(SIGNAL, "squared_error"), (np.c_[SIGNAL, 2 * X[:, 3]], "squared_error"), (COUNTS, "poisson")],
    ids=["one", "two", "poisson"],
)
def test_regression_tree_matches_scikit_learn(y, criterion, size, weights):
    params = {"min_samples_leaf": 4, "criterion": criterion} | size
    actual, expected = fit_both_libraries("RandomForestRegressor", y, weights, **params)
    assert_same_tree(actual, expected)
    assert_allclose(actual.predict(X_NEW), expected.predict(X_NEW), atol=1e-6)


@pytest.mark.parametrize("size", SIZE_LIMITS, ids=str)
@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize(
    "y", [SIGNAL > 0, LABELS, np.c_[SIGNAL > 0, X[:, 3] > 0]], ids=["two", "three", "multi"]
)
def test_classification_tree_matches_scikit_learn(y, criterion, size):
    params = {"min_samples_leaf": 10, "criterion": criterion} | size
    actual, expected = fit_both_libraries("RandomForestClassifier", y, WEIGHTS, **params)
    assert_same_tree(actual, expected)
    assert_allclose(actual.predict_proba(X_NEW), expected.predict_proba(X_NEW), atol=1e-6)
    assert_array_equal(actual.predict(X_NEW), expected.predict(X_NEW))
    assert_array_equal(actual.estimators_[0].predict(X_NEW), expected.estimators_[0].predict(X_NEW))


def test_full_tree_on_one_column():
    actual, expected = fit_both_libraries("RandomForestRegressor", SIGNAL, X=X[:, :1])
    assert actual.estimators_[0].get_n_leaves() == len(np.unique(X[:, 0]))
    assert actual.estimators_[0].get_depth() == expected.estimators_[0].get_depth()
    assert_allclose(actual.predict(X_NEW[:, :1]), expected.predict(X_NEW[:, :1]))


@pytest.mark.parametrize(
    ("y", "class_weight"),
    [
        (LABELS, "balanced"),
        (LABELS, "balanced_subsample"),
        (LABELS, {"a": 5, "c": 0.3}),
        (np.c_[SIGNAL > 1, X[:, 3] > 0].astype(int), [{0: 1, 1: 4}, {0: 2, 1: 1}]),
        (np.c_[SIGNAL > 1, X[:, 3] > 1].astype(int), "balanced"),
    ],
)
def test_class_weight_matches_scikit_learn(y, class_weight):
    params = {"class_weight": class_weight, "min_samples_leaf": 10}
    assert_same_tree(*fit_both_libraries("RandomForestClassifier", y, WEIGHTS, **params))


@pytest.mark.parametrize("signs", [[1, 0, 0, 0], [1, -1, 0, 1]])
@pytest.mark.parametrize(
    ("name", "y"), [("RandomForestRegressor", SIGNAL), ("RandomForestClassifier", SIGNAL > 0)]
)
def test_monotone_tree_matches_scikit_learn(name, y, signs):
    actual, expected = fit_both_libraries(
        name, y, WEIGHTS, monotonic_cst=signs, min_samples_leaf=10
    )
    method = "predict" if name.endswith("Regressor") else "predict_proba"
    assert_allclose(getattr(actual, method)(X_NEW), getattr(expected, method)(X_NEW), atol=1e-5)


def test_missing_values_are_routed_as_in_scikit_learn():
    with_missing = np.where(rng.random(X.shape) < 0.3, np.nan, X)
    actual, expected = fit_both_libraries(
        "RandomForestRegressor", SIGNAL, X=with_missing, max_depth=3
    )
    assert_allclose(actual.predict(with_missing), expected.predict(with_missing))


@pytest.mark.parametrize(
    ("params", "power"),
    [
        ({"criterion": "gamma"}, 2),
        ({"criterion": "tweedie"}, 1.5),
        ({"criterion": "tweedie", "tweedie_power": 3}, 3),
    ],
)
def test_deviance_stump_against_brute_force(params, power):
    y = np.exp(SIGNAL)

    def compute_deviance(left):
        fitted = np.where(left, y[left].mean(), y[~left].mean())
        return metrics.mean_tweedie_deviance(y, fitted, power=power)

    best = min(compute_deviance(x <= threshold) for x in X.T[:3] for threshold in np.unique(x)[:-1])
    stump = weald.RandomForestRegressor(**ONE_TREE, max_depth=1, **params).fit(X[:, :3], y)
    actual = metrics.mean_tweedie_deviance(y, stump.predict(X[:, :3]), power=power)
    assert actual == pytest.approx(best)
    root = metrics.mean_tweedie_deviance(y, np.full(200, y.mean()), power=power)
    assert stump.tree(0).impurity[0] == pytest.approx(root / 2)


def test_estimators_average_to_the_forest_and_are_read_only():
    forest = weald.RandomForestClassifier(5, random_state=0).fit(X, LABELS)
    trees = forest.estimators_
    assert_allclose(np.mean([t.predict_proba(X) for t in trees], axis=0), forest.predict_proba(X))
    assert_array_equal(np.transpose([tree.apply(X) for tree in trees]), forest.apply(X))
    paths, starts = forest.decision_path(X)
    assert_array_equal(paths[:, starts[4] :].toarray(), trees[-1].decision_path(X).toarray())
    assert len(trees[1:3]) == 2
    assert [len(rows) for rows in forest.estimators_samples_] == [200] * 5
    with pytest.raises(TypeError, match="read-only"):
        trees[0].fit(X, LABELS)
    with pytest.raises(ValueError, match="read-only"):
        trees[0].tree_.threshold[0] = 0
    before = trees[0].predict(X)
    forest.fit(-X, LABELS)
    assert_array_equal(trees[0].predict(X), before)


@pytest.mark.parametrize(
    ("name", "y"), [("RandomForestRegressor", SIGNAL), ("RandomForestClassifier", LABELS)]
)
def test_scikit_learn_prints_and_draws_the_trees(name, y):
    actual, expected = (
        forest.estimators_[0] for forest in fit_both_libraries(name, y, max_depth=2)
    )
    assert export_text(actual) == export_text(expected)
    assert export_graphviz(actual, filled=True).count("->") == 6
    ax = FigureCanvasAgg(Figure()).figure.subplots()
    assert len(plot_tree(actual, ax=ax, filled=True)) >= 7


@pytest.mark.parametrize("prune", [True, False])
def test_tree_arrays_route_rows_as_apply_does(prune):
    table = pd.DataFrame({"x": np.where(X[:, 1] > 1, np.nan, X[:, 0]), "kind": LABELS})
    forest = weald.DistributionalForest(2, prune=prune, random_state=0).fit(table, SIGNAL)
    tree = forest.tree(1)
    assert tree.categories

    def find_leaf(row, node=0):
        while tree.children_left[node] >= 0:
            value, left = row[tree.feature[node]], tree.missing_go_to_left[node]
            if node in tree.categories:
                left ^= value in tree.categories[node]
            elif not np.isnan(value):
                left = value <= tree.threshold[node]
            node = tree.children_left[node] if left else tree.children_right[node]
        return node

    assert_array_equal(
        list(map(find_leaf, table.to_numpy())), tree.leaves[forest.apply(table)[:, 1]]
    )
    leaf_responses = SIGNAL[forest.get_fitted_forest().model.get_tree_arrays(1)["members"]]
    assert (tree.value[0, 0, 0], tree.impurity[0]) == pytest.approx(
        (leaf_responses.mean(), leaf_responses.var())
    )


def test_text_and_drawing_show_names_verbatim():
    table = pd.DataFrame({"$\\bad{$\n": np.where(SIGNAL > 0, "$x^$", "b")})
    tree = weald.RandomForestClassifier(**ONE_TREE).fit(table, SIGNAL > 0).tree(0)
    lines = repr(tree).splitlines()
    assert len(lines) == 3
    assert all(line.startswith("|  $\\bad{$\\n ") and "(100%)" in line for line in lines[1:])
    ax = tree.plot(Figure().subplots())
    ax.figure.draw_without_rendering()
    assert len(ax.texts) == 3
