"""Held-out queries, against weights that are computed from the leaf members."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import weald
from weald import _core
from weald._model.queries import (
    copy_query,
    make_held_out_query,
    replace_locations,
    select_rows,
    select_trees,
)
from weald._utils.runtime import make_context

ROW_COUNT = 300
CONTEXT = make_context()
RNG = np.random.default_rng(0)
X = RNG.random((ROW_COUNT, 3))
Y = 3 * X[:, 0] + RNG.normal(size=ROW_COUNT)
TREATMENT = RNG.integers(2, size=ROW_COUNT)
WEIGHTS = RNG.exponential(size=ROW_COUNT) * (RNG.random(ROW_COUNT) > 0.1)
CLUSTERS = RNG.integers(40, size=ROW_COUNT)

LEAF_SIZES = pytest.mark.parametrize("options", [{}, {"max_depth": 1}], ids=["small", "large"])
ANNOTATIONS = pytest.mark.parametrize(
    "annotations",
    [{}, {"sample_weight": WEIGHTS}, {"sample_weight": WEIGHTS, "clusters": CLUSTERS}],
    ids=["plain", "weights", "clusters"],
)


def iter_held_out_leaves(model, clusters=None, trees=None):
    """Yield each member of each leaf, with the leaf's other clusters' members and masses."""
    clusters = np.arange(model.row_count) if clusters is None else clusters
    for index in range(model.tree_count) if trees is None else trees:
        tree = model.get_tree_arrays(index)
        masses = tree["masses"] if len(tree["masses"]) else np.ones(len(tree["members"]))
        for leaf in np.split(np.arange(len(masses)), tree["leaf_starts"][1:-1]):
            members = tree["members"][leaf]
            for row in members:
                if (is_kept := clusters[members] != clusters[row]).any():
                    yield row, members[is_kept], masses[leaf][is_kept].astype(float)


def compute_expected_weights(model, clusters=None, trees=None):
    weights = np.zeros((model.row_count, model.row_count))
    for row, members, masses in iter_held_out_leaves(model, clusters, trees):
        weights[row, members] += masses / masses.sum()
    if len(model.row_weights):
        weights *= model.row_weights
    with np.errstate(invalid="ignore"):
        return weights / weights.sum(axis=1, keepdims=True)


def compute_weights(model, query):
    shape = len(query), model.row_count
    return csr_array(_core.compute_weights(model, query, CONTEXT), shape=shape).toarray()


def predict(model, query):
    return _core.predict(model, query, False, CONTEXT)[0]


def fit_model(forest_class, y=Y, annotations=None, **options):
    forest = forest_class(24, random_state=0, **options).fit(X, y, **annotations or {})
    return forest.get_fitted_forest().model


@LEAF_SIZES
@ANNOTATIONS
@pytest.mark.parametrize("bootstrap", [False, True])
def test_weights_and_means_omit_the_cluster(options, annotations, bootstrap):
    model = fit_model(weald.RegressionForest, Y, annotations, bootstrap=bootstrap, **options)
    expected = compute_expected_weights(model, annotations.get("clusters"))
    query = make_held_out_query(model)
    assert_allclose(compute_weights(model, query), np.nan_to_num(expected), atol=1e-14)
    assert_allclose(predict(model, query)[:, 0], expected @ Y, atol=1e-11)
    means = _core.predict_means(model, query, X, False, CONTEXT)[0]
    assert_allclose(means, expected @ X, atol=1e-11)


@LEAF_SIZES
@pytest.mark.parametrize("class_count", [2, 12])
def test_probabilities_omit_the_cluster(options, class_count):
    labels = np.arange(ROW_COUNT) % class_count
    model = fit_model(weald.ProbabilityForest, labels, {"clusters": CLUSTERS}, **options)
    expected = compute_expected_weights(model, CLUSTERS) @ np.eye(class_count)[labels]
    actual = predict(model, make_held_out_query(model))
    assert_allclose(actual, expected, atol=1e-12)
    assert_array_equal(actual == 0, expected == 0)


def test_dominant_weight_does_not_cancel_the_rest_of_a_large_leaf():
    weights = np.where(np.arange(ROW_COUNT) < 3, 1e30, 1)
    model = fit_model(weald.RegressionForest, Y, {"sample_weight": weights}, max_depth=1)
    expected = compute_expected_weights(model) @ Y
    assert_allclose(predict(model, make_held_out_query(model))[:, 0], expected, atol=1e-11)


@LEAF_SIZES
def test_effects_are_weighted_slopes(options):
    annotations = {"treatment": TREATMENT, "y_hat": np.zeros(ROW_COUNT), "treatment_hat": 0.5}
    model = fit_model(weald.CausalForest, Y, annotations, **options)
    weights = compute_expected_weights(model)
    centered = TREATMENT - (weights @ TREATMENT)[:, None]
    variances = (weights * centered**2).sum(axis=1)
    rows = np.flatnonzero(variances > 1e-6)
    expected = (weights * centered)[rows] @ Y / variances[rows]
    assert_allclose(predict(model, make_held_out_query(model, rows))[:, 0], expected, atol=1e-9)


def test_arm_contrasts_omit_the_row():
    annotations = {"treatment": TREATMENT, "y_hat": np.zeros(ROW_COUNT), "treatment_hat": 0.5}
    model = fit_model(weald.CausalDistributionalForest, Y, annotations)
    sums, counts = np.zeros((2, ROW_COUNT))
    for row, members, _ in iter_held_out_leaves(model):
        is_treated = TREATMENT[members] == 1
        if is_treated.any() and not is_treated.all():
            sums[row] += Y[members[is_treated]].mean() - Y[members[~is_treated]].mean()
            counts[row] += 1
    expected = sums / np.where(counts > 0, counts, np.nan)
    assert_allclose(predict(model, make_held_out_query(model))[:, 0], expected, atol=1e-11)


def test_leaf_hazards_omit_the_cluster():
    times = np.exp(Y)
    annotations = {"event": TREATMENT, "clusters": CLUSTERS}
    model = fit_model(
        weald.RandomSurvivalForest, times, annotations, honesty=True, method="leaf_hazards"
    )
    sums, counts = np.zeros((2, ROW_COUNT))
    for row, members, masses in iter_held_out_leaves(model, CLUSTERS):
        at_risk = (times[members] >= times[members, None]) @ masses
        sums[row] += (TREATMENT[members] * masses / at_risk).sum()
        counts[row] += 1
    query = make_held_out_query(model)
    actual = _core.predict_survival_curves(model, query, [1e9], "cumulative_hazard", CONTEXT)
    assert_allclose(actual[:, 0], sums / np.where(counts > 0, counts, np.nan), atol=1e-12)


def test_subsets_of_rows_and_trees():
    model = fit_model(weald.RegressionForest)
    rows, trees = np.array([250, 3, 3, 17, 100]), np.array([1, 2, 5, 6, 7, 11])
    query = select_rows(select_trees(make_held_out_query(model), trees), rows)
    expected = compute_expected_weights(model, trees=trees)[rows]
    for same_query in query, copy_query(query), pickle.loads(pickle.dumps(query)):
        assert_allclose(compute_weights(model, same_query), np.nan_to_num(expected), atol=1e-14)
    assert predict(model, make_held_out_query(model, rows[:0])).shape == (0, 1)
    with pytest.raises(ValueError, match="training_rows"):
        predict(model, make_held_out_query(model, np.array([ROW_COUNT])))
    with pytest.raises(ValueError, match="strictly ascending"):
        predict(model, select_trees(query, trees[::-1]))


def test_derived_models_have_their_own_index():
    model = fit_model(weald.RegressionForest)
    predict(model, make_held_out_query(model))
    other = weald.RegressionForest(12, random_state=1).fit(X[:100], Y[:100]).get_fitted_forest()
    truncated = _core.truncate_forest(model, 4, CONTEXT)
    for derived in truncated, _core.merge([other.model, model], CONTEXT):
        expected = compute_expected_weights(derived) @ derived.targets
        assert_allclose(predict(derived, make_held_out_query(derived)), expected, atol=1e-11)


def test_threads_share_the_index():
    forest = weald.RegressionForest(400, random_state=0).fit(X, Y)
    model = forest.get_fitted_forest().model
    serial_model = pickle.loads(pickle.dumps(model))
    query = make_held_out_query(model)
    expected = _core.predict(serial_model, query, False, make_context(1))[0]
    with ThreadPoolExecutor(4) as pool:
        for actual in pool.map(predict, [model] * 4, [query] * 4):
            assert_array_equal(actual, expected)


def test_locations_follow_the_rows():
    query = replace_locations(_core.Query(X), Y[:, None])
    derived = copy_query(select_trees(select_rows(query, np.array([5, 2])), np.array([0])))
    assert_array_equal(derived.locations, Y[[5, 2], None])


def fit_classic_model(x=X, y=Y, forest_class=weald.RandomForestRegressor, seed=0, **annotations):
    return forest_class(8, random_state=seed).fit(x, y, **annotations).get_fitted_forest().model


@ANNOTATIONS
def test_stored_leaves_are_the_out_of_bag_leaves(annotations):
    table = (
        pd.DataFrame(np.where(X < 0.1, np.nan, X))
        .assign(level=pd.Categorical(np.arange(ROW_COUNT) % 80))
        .rename(columns=str)
    )
    forest = weald.RandomForestRegressor(8, random_state=0).fit(table, Y, **annotations)
    fitted = forest.get_fitted_forest()
    expected = compute_weights(fitted.model, fitted.make_oob_query(table, warn_if_in_bag=False))
    expected[~fitted.model.kept_mask] = 0
    for model in fitted.model, pickle.loads(pickle.dumps(fitted.model)):
        assert_allclose(compute_weights(model, make_held_out_query(model)), expected, atol=1e-14)


def test_stored_leaves_of_a_wide_table():
    table = np.random.default_rng(0).integers(3, size=(1500, 2900), dtype=np.uint8)
    forest = weald.RandomForestRegressor(2, max_features=8, random_state=0).fit(table, table[:, 0])
    model = forest.get_fitted_forest().model
    expected = _core.find_leaves(model, _core.Query(table, out_of_bag=True), CONTEXT)
    assert_array_equal(_core.find_leaves(model, make_held_out_query(model), CONTEXT), expected)


def test_stored_rows_are_bounded_and_include_the_heavy_ones():
    x = np.random.default_rng(0).random((9000, 1))
    weights = np.where(np.arange(9000) % 100 == 0, 100, 1)
    models = [fit_classic_model(x, x[:, 0], seed=seed, sample_weight=weights) for seed in range(4)]
    _, has_leaf, is_in_bag = _core.merge(models, CONTEXT).summarize_held_out_rows(CONTEXT)
    assert 2950 < has_leaf.sum() <= 3000
    assert has_leaf[::100].mean() > 0.95
    assert not is_in_bag


def test_groups_store_all_rows():
    x = np.random.default_rng(0).random((3500, 1))
    forest = weald.RegressionForest(4, honesty=False, random_state=0).fit(x, x[:, 0])
    model = forest.get_fitted_forest().model
    assert_array_equal(model.summarize_held_out_rows(CONTEXT)[1], model.oob_mask)


def test_classifiers_store_no_leaves():
    model = fit_classic_model(y=TREATMENT, forest_class=weald.RandomForestClassifier)
    assert not model.summarize_held_out_rows(CONTEXT)[1].any()


def test_in_bag_rows_take_a_neighboring_leaf():
    x = np.arange(ROW_COUNT)[:, None]
    model = fit_classic_model(x, forest_class=weald.ExtraTreesRegressor)
    weights = compute_weights(model, make_held_out_query(model))
    assert_allclose(weights.sum(axis=1), 1)
    assert (np.abs(x - x.T)[weights > 0] == 1).all()
    assert model.summarize_held_out_rows(CONTEXT)[2]


@pytest.mark.parametrize("forest_class", [weald.RandomForestRegressor, weald.RegressionForest])
def test_partitions_keep_their_held_out_rows_and_clusters(forest_class):
    order = np.random.default_rng(0).permutation(ROW_COUNT)
    parts = np.split(order, 2)
    models = [
        fit_classic_model(X[rows], Y[rows], forest_class, seed, clusters=CLUSTERS[rows])
        for seed, rows in enumerate(parts)
    ]
    merged = pickle.loads(pickle.dumps(_core.merge_partitions(models, order, CONTEXT)))
    expected = np.concatenate([predict(model, make_held_out_query(model)) for model in models])
    assert_allclose(predict(merged, make_held_out_query(merged, order)), expected, atol=1e-12)
