"""Exported forests, checked against Treelite and shap themselves."""

import copy
import pickle
import pickletools
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import polars as pl
import pytest
import shap
import treelite
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import weald
from weald.export import encode, to_shap, to_treelite


def make_table(row_count, seed):
    """Missing values, infinities, values that float32 merges, and few and many levels."""
    rng = np.random.default_rng(seed)
    plain, close = rng.normal(size=(2, row_count))
    few, many = rng.integers(3, size=row_count), rng.integers(80, size=row_count)
    is_missing = rng.random(row_count) < 0.2
    y = np.where(is_missing, 3, plain) + close * few + many % 2 + 0.1 * rng.normal(size=row_count)
    X = pd.DataFrame(
        {
            "plain": np.where(is_missing, np.nan, np.where(plain > 1.5, np.inf, plain)),
            "close": 1e9 + close,
            "few": pd.Series(np.array(["a", "b", "c"])[few]).mask(rng.random(row_count) < 0.1),
            "many": pd.Categorical(many),
        }
    )
    return X, y


X, Y = make_table(400, 0)
QUERIES = make_table(40, 1)[0].replace({"few": {"c": "new"}}).iloc[::2]
QUERIES = pd.concat([QUERIES, X[:15]], ignore_index=True)
CLASSES = np.digitize(Y, [0, 2])
WEIGHTS = np.random.default_rng(0).random(len(Y)) * (np.arange(len(Y)) > 5)
FITS = {
    "regressor": ("RandomForestRegressor", {}, Y, {"sample_weight": WEIGHTS}),
    "outputs": ("ExtraTreesRegressor", {}, np.c_[Y, -(Y**2)], {"sample_weight": WEIGHTS}),
    "monotone": ("RandomForestRegressor", {"monotonic_cst": {"close": 1}}, Y, {}),
    "binary": ("RandomForestClassifier", {"monotonic_cst": {"close": 1}}, Y > 1, {}),
    "classes": ("RandomForestClassifier", {"class_weight": "balanced"}, CLASSES, {}),
    "votes": ("ExtraTreesClassifier", {"voting": "hard", "max_depth": 4}, CLASSES, {}),
    "labels": ("RandomForestClassifier", {}, np.c_[Y > 1, CLASSES], {}),
    "one class": ("RandomForestClassifier", {}, np.zeros(len(Y)), {}),
    "hedged": ("HedgedForestRegressor", {}, Y, {}),
    "boosted": ("BoostedForest", {}, Y, {"sample_weight": WEIGHTS > 0}),
    "honest": ("RegressionForest", {}, Y, {"sample_weight": 2.0 * (WEIGHTS > 0)}),
    "probability": ("ProbabilityForest", {}, CLASSES, {}),
    "distribution": ("DistributionalForest", {}, np.c_[Y, CLASSES], {}),
}


@pytest.fixture(scope="module", params=FITS)
def forest(request):
    name, params, y, fit_params = FITS[request.param]
    return getattr(weald, name)(20, random_state=0, **params).fit(X, y, **fit_params)


def predict_outputs(forest, table):
    """Return rows by the outputs or classes of all responses."""
    result = getattr(forest, "predict_proba", forest.predict)(table)
    return np.column_stack(result if isinstance(result, list) else [result])


def test_treelite_predictions_match_after_serialization(forest):
    model = treelite.Model.deserialize_bytes(to_treelite(forest).serialize_bytes())
    actual = treelite.gtil.predict(model, encode(forest, QUERIES), nthread=1)
    actual = actual.reshape(len(QUERIES), -1)
    if isinstance(getattr(forest, "classes_", None), list):
        actual = np.delete(actual, 2, axis=1)  # The first response lacks a third class.
    assert_allclose(actual, predict_outputs(forest, QUERIES), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_treelite_separates_neighbouring_float32_values(dtype):
    x = (1 + np.arange(64) * 2.0**-23).astype(np.float32)[:, None]
    y = np.arange(64.0)
    fitted = weald.RandomForestRegressor(1, bootstrap=False).fit(x, y)
    model = to_treelite(fitted, dtype)
    assert model.input_type == np.dtype(dtype).name
    assert_allclose(treelite.gtil.predict(model, x, nthread=1).ravel(), y, atol=1e-12)


@pytest.mark.parametrize("background", [None, X[:4]], ids=["paths", "background"])
def test_shap_values_add_up_to_the_prediction(forest, background):
    explanation = to_shap(forest, background)(QUERIES)
    total = explanation.values.sum(axis=1) + explanation.base_values
    assert_allclose(total.reshape(len(QUERIES), -1), predict_outputs(forest, QUERIES), atol=1e-5)
    assert explanation.feature_names == list(X.columns)


@pytest.mark.parametrize("background_row_count", [None, 20])
def test_explaining_no_rows_keeps_the_expected_value(background_row_count):
    X = np.random.default_rng(0).normal(size=(200, 3))
    fitted = weald.RandomForestRegressor(5, random_state=0).fit(X, 5 + X[:, 0])
    background = background_row_count and X[:background_row_count]
    explainer = weald.export.to_shap(fitted, background)
    assert explainer.shap_values(X[:0]).shape == (0, 3)
    totals = explainer.expected_value + explainer.shap_values(X[:5]).sum(axis=1)
    np.testing.assert_allclose(totals, fitted.predict(X[:5]), atol=1e-5)


def compute_shapley_values(payoff, player_count=4):
    result = np.zeros(player_count)
    for player in range(player_count):
        others = [other for other in range(player_count) if other != player]
        for size in range(player_count):
            for known in combinations(others, size):
                gain = payoff({*known, player}) - payoff(set(known))
                result[player] += gain / player_count / comb(player_count - 1, size)
    return result


def test_interventional_values_match_brute_force():
    fitted = weald.RandomForestRegressor(5, random_state=0).fit(X, Y + 1e6)
    background = X[:12]
    explainer = to_shap(fitted, background)
    assert isinstance(explainer, shap.TreeExplainer)
    assert_allclose(explainer.expected_value, fitted.predict(background).mean(), rtol=1e-12)
    for row, actual in enumerate(explainer.shap_values(QUERIES[:6])):

        def compute_payoff(known, row=row):
            copies = QUERIES.iloc[[row] * len(background)].reset_index(drop=True)
            mixed = background.assign(**{X.columns[j]: copies.iloc[:, j] for j in known})
            return fitted.predict(mixed).mean()

        assert_allclose(actual, compute_shapley_values(compute_payoff), atol=1e-5)


def test_path_dependent_values_match_brute_force():
    fitted = weald.RandomForestRegressor(2, max_depth=5, random_state=0).fit(X, Y)

    def compute_expectation(tree, x, known, node=0):
        """Return the mean under a node, and the weight of its training rows."""
        if (left := tree["left"][node]) < 0:
            members = slice(*tree["leaf_starts"][tree["leaf"][node] :][:2])
            masses = tree["masses"][members]
            return np.average(Y[tree["members"][members]], weights=masses), masses.sum()
        means, covers = np.array([compute_expectation(tree, x, known, left + k) for k in (0, 1)]).T
        cell, right = x[tree["column"][node]], bool(tree["missing_right"][node])
        if tree["column"][node] not in known:
            return np.average(means, weights=covers), covers.sum()
        if node in tree["levels"]:
            right ^= cell in tree["levels"][node]
        elif not np.isnan(cell):
            right = cell > tree["threshold"][node]
        return means[int(right)], covers.sum()

    trees = [fitted.get_fitted_forest().model.get_tree_arrays(index) for index in range(2)]
    explainer = to_shap(fitted)
    values = explainer.shap_values(QUERIES[:8])
    for x, actual in zip(encode(fitted, QUERIES[:8]), values, strict=True):
        expected = compute_shapley_values(
            lambda known, x=x: np.mean([compute_expectation(t, x, known)[0] for t in trees])
        )
        assert_allclose(actual, expected, atol=1e-10)
    assert_allclose(explainer.shap_interaction_values(QUERIES[:8]).sum(axis=2), values, atol=1e-10)


def test_tuned_forest_exports_the_selected_forest():
    tuned = weald.TunedForest(weald.RandomForestRegressor(20), tune=["max_features"]).fit(X, Y)
    actual = treelite.gtil.predict(to_treelite(tuned), encode(tuned, QUERIES), nthread=1)
    assert_allclose(actual.ravel(), tuned.predict(QUERIES), atol=1e-12)


def test_explainer_accepts_all_table_types():
    table = X[["plain", "few"]]
    explainer = to_shap(weald.RandomForestRegressor(3, random_state=0).fit(table, Y))
    values = explainer.shap_values(table[:5])
    assert_allclose(explainer(pl.from_pandas(table[:5])).values, values)
    assert_allclose(explainer.shap_values(table.iloc[2]), values[2])
    assert explainer.shap_values(table[:0]).shape == (0, 2)
    with pytest.raises(ValueError, match="same order"):
        explainer.shap_values(table[["few", "plain"]])

    matrix = np.random.default_rng(0).poisson(1, (len(Y), 3)).astype(np.float32)
    fitted = weald.RandomForestRegressor(3, random_state=0).fit(matrix, Y)
    explainer = to_shap(fitted)
    values = explainer.shap_values(matrix[:5])
    assert_allclose(explainer(sparse.csr_array(matrix[:5])).values, values)
    assert_allclose(explainer.shap_values(matrix[1]), values[1])


@pytest.mark.parametrize(
    ("unfitted", "fit_params", "reason"),
    [
        (weald.QuantileForest(20), {}, "quantiles"),
        (weald.ResidualForest(40), {}, "adds the residuals"),
        (weald.CausalForest(40), {"treatment": WEIGHTS > 0.5}, "solves for an effect"),
        (weald.SurvivalForest(20), {"event": Y > 0}, "curves"),
        (weald.RegressionForest(20), {"sample_weight": WEIGHTS}, "sample weights"),
        (weald.BoostedForest(20), {"sample_weight": WEIGHTS}, "sample weights"),
        (weald.RegressionForest(20, prune=False, random_state=0), {}, "empty leaves"),
    ],
)
def test_forests_without_sum_of_trees_have_only_plain_shap_values(unfitted, fit_params, reason):
    for export in to_treelite, to_shap:
        with pytest.raises(NotFittedError):
            export(unfitted)
    fitted = clone(unfitted).fit(X, np.abs(Y), **fit_params)
    explainer = to_shap(fitted)
    totals = explainer.expected_value + explainer.shap_values(X[:3]).sum(axis=1)
    assert_allclose(totals, fitted.predict(X[:3]))
    for call in lambda: to_treelite(fitted), lambda: explainer.shap_interaction_values(X[:3]):
        with pytest.raises(weald.CapabilityError, match=reason):
            call()


def test_values_interactions_and_approximations_equal_those_of_shap_itself():
    x = np.random.default_rng(0).integers(8, size=(200, 4)).astype(float)
    fitted = weald.RandomForestRegressor(3, random_state=0).fit(x, x[:, 0] * x[:, 1] + x[:, 2])
    trees = [
        {
            "children_left": tree.children_left,
            "children_right": tree.children_right,
            "children_default": tree.children_left,
            "features": tree.feature,
            "thresholds": tree.threshold,
            "values": tree.value.reshape(-1, 1) / 3,
            "node_sample_weight": tree.weighted_n_node_samples,
        }
        for tree in map(fitted.tree, range(3))
    ]
    for call in (
        lambda explainer: explainer(x[:9]).values,
        lambda explainer: explainer.expected_value,
        lambda explainer: explainer(x[:9], interactions=True).values,
        lambda explainer: explainer.shap_values(x[:9], approximate=True),
    ):
        assert_allclose(
            call(to_shap(fitted)), call(shap.TreeExplainer({"trees": trees})), atol=1e-9
        )


def test_exceeding_a_limit_of_shap_or_treelite_raises():
    large = weald.RandomForestRegressor(1).fit(X, Y * 1e300)
    with pytest.raises(ValueError, match="too large for float32"):
        to_treelite(large, np.float32)
    with pytest.raises(ValueError, match="dtype must be"):
        to_treelite(large, np.int32)
    small = weald.RandomForestRegressor(1).fit(X, Y)
    with pytest.raises(ValueError, match="only without background"):
        to_shap(small, X[:3]).shap_interaction_values(X[:3])
    with pytest.raises(ValueError, match="tree_limit must be None"):
        to_shap(small).shap_values(X[:3], tree_limit=1)
    with pytest.raises(ValueError, match="at least one row"):
        to_shap(small, X[:0])


@pytest.mark.parametrize("background_row_count", [None, 20])
def test_an_ordered_column_is_explained_as_its_codes(background_row_count):
    rng = np.random.default_rng(0)
    codes = pd.DataFrame({"grade": rng.integers(4, size=200), "size": rng.normal(size=200)})
    grades = pd.Categorical.from_codes(codes["grade"], ["low", "fair", "good", "top"], True)
    values = []
    for table in codes, codes.assign(grade=grades):
        fitted = weald.RandomForestRegressor(5, random_state=0).fit(table, codes.sum(axis=1))
        background = background_row_count and table[:background_row_count]
        values.append(weald.export.to_shap(fitted, background).shap_values(table[:10]))
    np.testing.assert_allclose(values[1], values[0], atol=1e-6)


@pytest.mark.parametrize("background", [None, X[:4]], ids=["paths", "background"])
def test_explainer_pickles_as_public_calls_and_ignores_a_refit(background):
    fitted = weald.RandomForestRegressor(3, random_state=0).fit(X, Y)
    explainer = to_shap(fitted, background)
    expected = explainer.shap_values(QUERIES[:5])
    fitted.fit(X, -Y)
    data = pickle.dumps(explainer)
    texts = {text for _, text, _ in pickletools.genops(data) if isinstance(text, str)}
    assert {text for text in texts if text.startswith("weald")} == {"weald", "weald.export"}
    for duplicate in explainer, pickle.loads(data), copy.copy(explainer), copy.deepcopy(explainer):
        assert_allclose(duplicate.shap_values(QUERIES[:5]), expected, rtol=0, atol=0)
        assert duplicate.expected_value == explainer.expected_value
