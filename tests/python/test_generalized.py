"""The common behaviour of the honest forests for means, probabilities, quantiles and survival."""

import pickle

import numpy as np
import pandas as pd
import pytest
from forests import compute_forest_weights, load_as_native
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import weald
from weald import datasets

rng = np.random.default_rng(0)
ROW_COUNT = 300
X = rng.uniform(-1, 1, (ROW_COUNT, 3))
Y = np.exp(X[:, 0] + rng.normal(size=ROW_COUNT) / 3)
EVENT = rng.random(ROW_COUNT) < 0.8

FORESTS = {
    "regression": (weald.RegressionForest, {}),
    "probability": (weald.ProbabilityForest, {}),
    "quantile": (weald.QuantileForest, {"quantiles": [0.9, 0.5]}),
    "local linear": (weald.LocalLinearForest, {"ridge": 0.1}),
    "residual splits": (weald.LocalLinearForest, {"ridge": 0.1, "criterion": "linear_residuals"}),
    "boosted": (weald.BoostedForest, {"n_stages": 2}),
    "survival": (weald.SurvivalForest, {}),
    "classic survival": (weald.RandomSurvivalForest, {"max_features": None}),
}
parametrize_forests = pytest.mark.parametrize("name", FORESTS)
WITH_ERRORS = [name for name in FORESTS if name not in ("boosted", "classic survival")]


def fit_forest(name, X=X, y=Y, tree_count=100, **arguments):
    forest_class, params = FORESTS[name]
    if "survival" in name:
        arguments.setdefault("event", EVENT[: len(y)])
    y = y > 1 if name == "probability" else y
    return forest_class(tree_count, random_state=0, **params).fit(X, y, **arguments)


def predict_values(forest, X, oob=False):
    suffix = "_proba" if isinstance(forest, weald.ProbabilityForest) else ""
    return getattr(forest, f"{'oob_' * oob}predict{suffix}")(X)


def predict_scalar(forest, X):
    """Return one number for each row that increases with the response."""
    values = predict_values(forest, X).reshape(len(X), -1)[:, -1]
    return -values if isinstance(forest, weald.SurvivalForest) else values


@parametrize_forests
def test_missing_values_and_categories_carry_signal(name):
    categories = rng.choice(list("abcdef"), ROW_COUNT)
    is_missing = rng.random(ROW_COUNT) < 0.5
    table = pd.DataFrame({"kind": categories, "gap": np.where(is_missing, np.nan, X[:, 1])})
    signal = np.isin(categories, list("adf")).astype(int) + is_missing
    forest = fit_forest(name, table, np.exp(signal - 1 + rng.normal(size=ROW_COUNT) / 3))
    assert np.corrcoef(pd.Series(predict_scalar(forest, table)).rank(), signal)[0, 1] > 0.85
    unseen = pd.DataFrame({"kind": ["z", None], "gap": [np.inf, -np.inf]})
    assert np.isfinite(predict_values(forest, unseen)).all()


@parametrize_forests
@pytest.mark.parametrize("clustered", [False, True])
def test_rows_of_zero_weight_are_ignored(name, clustered):
    weights = np.where(np.arange(ROW_COUNT) < 200, 1.0 + (X[:, 1] > 0), 0)
    clusters = np.arange(ROW_COUNT) % 50 if clustered else None
    extreme_X, extreme_y = X * np.where(weights, 1, 1e6)[:, None], np.where(weights, Y, 1e200)
    padded = fit_forest(name, extreme_X, extreme_y, sample_weight=weights, clusters=clusters)
    clusters = clusters[:200] if clustered else None
    plain = fit_forest(name, X[:200], Y[:200], sample_weight=weights[:200], clusters=clusters)
    assert_allclose(predict_values(padded, X), predict_values(plain, X), rtol=1e-9)


@parametrize_forests
def test_sample_weights_shift_the_estimate(name):
    weights = np.where(np.exp(X[:, 0]) < Y, 20.0, 1.0)
    assert (
        np.mean(
            predict_scalar(fit_forest(name, sample_weight=weights), X)
            > predict_scalar(fit_forest(name), X)
        )
        > 0.7
    )


@pytest.mark.parametrize("name", [name for name in FORESTS if name != "boosted"])
def test_oob_estimate_of_a_cluster_is_independent_of_its_responses(name):
    clusters = np.arange(ROW_COUNT) // 10
    changed = Y.copy()
    changed[:10] = Y[:10][::-1]
    event = np.ones(ROW_COUNT, dtype=bool)
    arguments = {"clusters": clusters} | ({"event": event} if "survival" in name else {})
    before, after = (
        predict_values(fit_forest(name, X, y, **arguments), X, oob=True) for y in (Y, changed)
    )
    assert_allclose(after[:10], before[:10], rtol=1e-9)
    assert not np.allclose(after[10:], before[10:])


@parametrize_forests
def test_file_and_pickle_give_equal_predictions(name, tmp_path):
    forest = fit_forest(name)
    forest.save(tmp_path / "model")
    for copy in weald.load(tmp_path / "model"), pickle.loads(pickle.dumps(forest)):
        assert type(copy) is type(forest)
        assert_array_equal(predict_values(copy, X), predict_values(forest, X))
        assert_array_equal(predict_values(copy, X, oob=True), predict_values(forest, X, oob=True))
    with pytest.raises(ValueError, match="not the table"):
        predict_values(forest, X[::-1], oob=True)


@parametrize_forests
def test_native_model_loads_as_its_class(name, tmp_path):
    forest = fit_forest(name)
    native = load_as_native(forest, tmp_path)
    assert type(native) is type(forest)
    assert_array_equal(predict_values(native, X), predict_values(forest, X))


@parametrize_forests
def test_sparse_input_and_row_batches_give_equal_predictions(name):
    expected = predict_values(fit_forest(name), X)
    forest = fit_forest(name, sparse.csr_array(X))
    assert_array_equal(predict_values(forest, sparse.csr_array(X)), expected)
    assert_array_equal(predict_values(forest, X[7:8]), expected[7:8])
    assert predict_values(forest, X[:0]).shape == expected[:0].shape


@pytest.mark.parametrize("name", [name for name in FORESTS if name != "probability"])
@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
def test_estimates_are_scale_equivariant(name, scale):
    scaled = predict_values(fit_forest(name, X * scale, Y * scale, tree_count=40), X * scale)
    expected = predict_values(fit_forest(name, tree_count=40), X)
    assert_allclose(scaled if "survival" in name else scaled / scale, expected, rtol=1e-12)


@pytest.mark.parametrize("name", ["regression", "quantile", "local linear", "boosted"])
@pytest.mark.parametrize("row_count", [2, 3, 50])
def test_constant_response(name, row_count):
    forest_class, _ = FORESTS[name]
    assert_allclose(
        forest_class(20).fit(X[:row_count], np.full(row_count, 0.1)).predict(X), 0.1, rtol=1e-14
    )


@pytest.mark.parametrize("name", WITH_ERRORS)
def test_confidence_interval_gives_the_standard_errors_of_predict(name):
    forest = fit_forest(name, tree_count=200)
    values, errors = forest.predict(X[:20], return_std_error=True)
    interval = weald.confidence_interval(forest, X[:20])
    assert_array_equal(values, predict_values(forest, X[:20]))
    assert_array_equal([interval.estimate, interval.std_error], [values, errors])
    assert (errors > 0).all()
    assert np.isfinite(weald.confidence_interval(forest, X, oob=True).std_error).all()


@pytest.mark.parametrize("name", ["boosted", "classic survival"])
def test_confidence_interval_raises_without_groups(name):
    with pytest.raises(ValueError, match=r"(?i)standard errors"):
        weald.confidence_interval(fit_forest(name, tree_count=10), X)


@pytest.mark.parametrize("name", ["regression", "probability", "quantile", "local linear"])
def test_sampling_errors_match_the_spread_over_samples(name):
    points = np.random.default_rng(1).uniform(-0.8, 0.8, (30, 2))
    runs = []
    for seed in range(12):
        data = datasets.make_distribution_shift(500, 2, shift="mean", random_state=seed)
        forest = fit_forest(name, data.X, data.y, 1000)
        runs.append(forest.predict(points, return_std_error=True, bias_aware=False))
    values, errors = np.swapaxes(runs, 0, 1)
    assert 0.9 < errors.mean() / values.std(axis=0, ddof=1).mean() < 1.25


@parametrize_forests
def test_split_frequency_finds_the_signal(name):
    y = np.exp(np.abs(X[:, 1]) * 3 - 1.5 + X[:, 2] / 10)
    importance = weald.split_frequency_importance(fit_forest(name, X, y), max_depth=2)
    assert importance.values.argmax() == 1
    assert importance.values.sum() == pytest.approx(1)


def test_split_frequency_against_counting():
    forest = weald.RandomForestRegressor(5, max_depth=3, max_features=1, random_state=0).fit(X, Y)
    counts = np.zeros((4, 3))
    for tree in map(forest.get_fitted_forest().model.get_tree_arrays, range(5)):
        is_split = tree["column"] >= 0
        np.add.at(counts, (tree["depth"][is_split], tree["column"][is_split]), 1)
    fractions = counts[:3] / counts[:3].sum(axis=1, keepdims=True)
    expected = [1, 1 / 4, 1 / 9] @ fractions / (1 + 1 / 4 + 1 / 9 + 1 / 16)
    assert_allclose(weald.split_frequency_importance(forest).values, expected)


def test_regression_is_the_weighted_mean_of_each_output():
    y = np.c_[Y, -X[:, 1]]
    forest = weald.RegressionForest(200, random_state=0).fit(X, y, Y)
    values, errors = forest.predict(X, return_std_error=True)
    assert_allclose(values, forest.predict_distribution(X).weights @ y)
    assert errors.shape == y.shape


def test_probabilities_are_weighted_class_fractions():
    labels = np.array([9, -3, 4])[np.digitize(Y, [0.7, 1.4])]
    forest = weald.ProbabilityForest(50, random_state=0).fit(X, labels)
    fractions = compute_forest_weights(forest, X) @ (labels[:, None] == [-3, 4, 9])
    assert_allclose(forest.predict_proba(X), fractions, atol=1e-12)
    assert_array_equal(forest.predict(X), forest.classes_[forest.predict_proba(X).argmax(axis=1)])
    with pytest.raises(ValueError, match="2 columns"):
        forest.fit(X, np.c_[labels, labels])


def test_quantiles_are_those_of_the_weights():
    forest = weald.QuantileForest(50, quantiles=[0.83, 0.21], random_state=0).fit(X, Y)
    weights = forest.predict_distribution(X[:20]).weights.toarray()
    expected = [np.quantile(Y, [0.83, 0.21], weights=w, method="inverted_cdf") for w in weights]
    assert_array_equal(forest.predict(X[:20]), expected)
    assert forest.score(X, Y) == forest.set_params(quantiles=0.5).fit(X, Y).score(X, Y) > 0.5
    assert forest.predict(X).shape == (ROW_COUNT,)
    with pytest.raises(ValueError, match=r"quantiles must .* 5"):
        forest.set_params(quantiles=[5, 95]).fit(X, Y)


def test_quantile_splits_detect_a_scale_shift_that_mean_splits_miss():
    data = datasets.make_distribution_shift(2000, 20, shift="scale")
    truth = data.law(data.X[:300]).ppf(0.9)

    def compute_error(criterion):
        forest = weald.QuantileForest(100, quantiles=0.9, criterion=criterion, random_state=0)
        return np.abs(forest.fit(data.X, data.y).predict(data.X[:300]) - truth).mean()

    assert compute_error("quantile") < 0.7 * compute_error("squared_error")


def test_boosting_adds_only_stages_that_lower_the_error():
    data = datasets.make_correlated_interactions(2000)
    train, test, truth = data.X[:1500], data.X[1500:], data.law(data.X[1500:]).mean()
    boosted = weald.BoostedForest(100, random_state=0).fit(train, data.y[:1500])
    plain = weald.RegressionForest(100, random_state=0).fit(train, data.y[:1500])
    assert boosted.n_stages_ > 1
    assert np.std(boosted.predict(test) - truth) < 0.85 * np.std(plain.predict(test) - truth)
    oob_errors = boosted.oob_predict(train) - data.y[:1500]
    assert np.std(oob_errors) == pytest.approx(np.std(boosted.predict(test) - data.y[1500:]), 0.3)
    assert boosted.fit(train, rng.normal(size=1500)).n_stages_ == 1


@pytest.mark.parametrize("stage_count", [1, 3])
def test_boosting_applies_sample_weights_with_single_row_leaves(stage_count):
    generator = np.random.default_rng(0)
    x, y = generator.normal(size=(2000, 2)), generator.integers(2, size=2000)
    forest = weald.BoostedForest(100, n_stages=stage_count, min_samples_split=2, random_state=0)
    forest.fit(x, y, 1 + 8 * y)
    assert forest.predict(generator.normal(size=(500, 2))).mean() == pytest.approx(0.9, abs=0.03)
    assert forest.oob_predict(x).mean() == pytest.approx(0.9, abs=0.03)


def test_boosting_few_trees_and_a_large_offset():
    forest = weald.BoostedForest(3, n_stages=3, random_state=0).fit(X, Y + 1e9)
    assert np.abs(forest.predict(X) - 1e9 - Y).mean() < 0.6
    with pytest.warns(UserWarning, match="never out of bag"):
        assert 0 < np.isnan(forest.oob_predict(X)).sum() < ROW_COUNT


@pytest.mark.parametrize("sample_weight", [None, 1 + Y], ids=["unweighted", "weighted"])
def test_native_boosted_model_keeps_its_stages_and_oob_predictions(sample_weight, tmp_path):
    forest = weald.BoostedForest(30, n_stages=3, random_state=0).fit(X, Y, sample_weight)
    native = load_as_native(forest, tmp_path)
    assert (native.n_estimators, native.n_stages, native.n_stages_) == (30, 3, 3)
    assert_allclose(native.oob_predict(X), forest.oob_prediction_, rtol=1e-12)
    assert_array_equal(native.predict(X), forest.predict(X))
