"""SHAP values of every forest. tests/cpp/test_shap.cpp checks the kernels by brute force."""

import pickle
from itertools import product
from math import comb

import numpy as np
import pandas as pd
import polars as pl
import pytest
import shap
from forests import (
    SURVIVAL,
    WITH_COLUMN_SPLITS,
    WITH_DISTRIBUTION,
    compute_forest_weights,
    fit_forest,
    make_response,
    parametrize_forests,
    predict_matrix,
)
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import weald
from weald import compute_shap_values

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "signal": RNG.uniform(size=240),
        "<b>$gap$": np.where(RNG.random(240) < 0.2, np.nan, RNG.normal(size=240)),
        "town": RNG.choice(list("ABCDE"), 240),
        "constant": 1.0,
    }
)
Y = make_response(X["signal"].to_numpy())
QUERIES = X[:9].assign(town=[*"ABCDEAB", "new", None])
BACKGROUNDS = pytest.mark.parametrize("background", [None, X[20:50]], ids=["paths", "background"])


def sum_values(result):
    return result.base_values + result.values.sum(axis=1)


def compute_shapley_values(payoffs):
    """Take an array with an axis of size 2 for each column: whether it is known."""
    count = payoffs.ndim
    sizes = np.indices((2,) * (count - 1)).sum(axis=0)
    weights = 1 / (count * np.vectorize(comb)(count - 1, sizes))
    return np.array([(np.diff(payoffs, axis=j).squeeze(j) * weights).sum() for j in range(count)])


def compute_coalition_weights(forest, row, background):
    """Return the forest weights of each set of known columns, averaged over the background."""
    masks = np.array(list(product([False, True], repeat=len(row))))
    mixed = np.where(masks[:, None], row, background).reshape(-1, len(row))
    weights = compute_forest_weights(forest, mixed).reshape(len(masks), len(background), -1)
    return weights.mean(axis=1).reshape((2,) * len(row) + (-1,))


@BACKGROUNDS
@parametrize_forests(WITH_COLUMN_SPLITS)
def test_values_add_up_to_each_estimate_and_omit_an_unused_column(name, background):
    weights = None if background is None else 1 + np.arange(len(Y)) % 3
    forest = fit_forest(name, X, Y, weights)
    cases = [({}, predict_matrix(forest, QUERIES))]
    if name in WITH_DISTRIBUTION:
        cases.append(({"quantile": 0.9}, forest.predict_distribution(QUERIES).quantile(0.9)))
    if name in SURVIVAL:
        cases.append(({"time": 2.5}, forest.predict_survival(QUERIES, 2.5)))
    for arguments, expected in cases:
        result = compute_shap_values(forest, QUERIES, background=background, **arguments)
        assert_allclose(sum_values(result).ravel(), expected.ravel(), rtol=0, atol=1e-9)
        assert_array_equal(result.values[:, 3], 0)
        assert_array_equal(np.ptp(result.base_values, axis=0), 0)


def test_effects_have_the_shapley_values_of_the_linearized_equation():
    x, w = RNG.uniform(size=(400, 3)), RNG.integers(2, size=400)
    y = w * (x[:, 0] + 2 * x[:, 0] * x[:, 1]) + 0.2 * RNG.normal(size=400)
    forest = weald.CausalForest(20, random_state=0).fit(x, y, treatment=w, treatment_hat=0.5)
    y, w = forest.get_fitted_forest().model.targets.T
    weights = compute_coalition_weights(forest, x[0], x[1:21])
    base, own = weights[0, 0, 0], weights[1, 1, 1]
    effect = forest.predict(x[:1])[0]
    residuals = y - effect * w - own @ (y - effect * w)
    centered = w - base @ w
    expected = compute_shapley_values(weights @ (centered * residuals) / (base @ centered**2))
    result = compute_shap_values(forest, x[:1], background=x[1:21])
    assert_allclose(result.values[0], expected, atol=1e-10)
    assert_allclose(result.base_values[0], base @ (centered * y) / (base @ centered**2))


@pytest.mark.parametrize(
    ("noise", "level", "tolerance"), [(0.05, 0.5, 0.1), (0.05, 0.9, 0.1), (1, 0.9, 0.3)]
)
def test_quantiles_are_near_the_shapley_values_of_the_pooled_quantile(noise, level, tolerance):
    rng = np.random.default_rng(1)
    x = rng.uniform(size=(1000, 3))
    y = 3 * x[:, 0] + 0.3 * x[:, 1] + noise * (0.5 + x[:, 2]) * rng.normal(size=1000)
    forest = weald.QuantileForest(40, quantiles=level, random_state=0).fit(x, y)
    rows, background = x[:12], x[100:150]
    expected = []
    for row in rows:
        weights = compute_coalition_weights(forest, row, background)[..., np.argsort(y)]
        expected.append(compute_shapley_values(np.sort(y)[(weights.cumsum(-1) < level).sum(-1)]))
    errors = compute_shap_values(forest, rows, background=background).values - expected
    assert np.linalg.norm(errors) < tolerance * np.linalg.norm(expected)


def test_survival_is_near_the_shapley_values_of_the_pooled_curve():
    rng = np.random.default_rng(2)
    x = rng.uniform(size=(600, 3))
    death, censoring = rng.exponential(np.exp(1 - 2 * x[:, 0] - x[:, 1])), rng.exponential(2, 600)
    order = np.argsort(np.minimum(death, censoring))
    x, time, event = x[order], np.minimum(death, censoring)[order], (death < censoring)[order]
    forest = weald.SurvivalForest(40, random_state=0).fit(x, time, event=event)
    rows, background = rng.uniform(size=(8, 3)), rng.uniform(size=(40, 3))
    expected = []
    for row in rows:
        weights = compute_coalition_weights(forest, row, background)
        at_risk = weights[..., ::-1].cumsum(-1)[..., ::-1].clip(min=1e-300)
        expected.append(
            compute_shapley_values((1 - weights * event * (time <= 0.6) / at_risk).prod(-1))
        )
    errors = compute_shap_values(forest, rows, background=background, time=0.6).values - expected
    assert np.linalg.norm(errors) < 0.02 * np.linalg.norm(expected)


def test_a_column_of_the_spread_explains_a_tail_and_not_the_median():
    x = RNG.uniform(size=(2000, 3))
    y = x[:, 0] + (0.2 + 2 * x[:, 1]) * RNG.normal(size=2000)
    forest = weald.DistributionalForest(100, min_samples_split=30, random_state=0).fit(x, y)
    median, tail = (compute_shap_values(forest, x[:100], quantile=q).values for q in (0.5, 0.95))
    assert np.corrcoef(tail[:, 1], x[:100, 1])[0, 1] > 0.9
    assert tail[:, 1].std() > 3 * max(median[:, 1].std(), tail[:, 2].std())


def test_a_local_linear_forest_recovers_the_terms_of_a_plane():
    x = RNG.uniform(size=(500, 3))
    forest = weald.LocalLinearForest(20, ridge=1e-9, random_state=0).fit(x, x @ [2, -1, 0])
    values = compute_shap_values(forest, x[:5], background=x[5:25]).values
    assert_allclose(values, (x[:5] - x[5:25].mean(axis=0)) * [2, -1, 0], atol=1e-5)


@pytest.mark.parametrize("has_background", [False, True])
def test_a_tree_with_hundreds_of_columns_on_a_path_stays_additive(has_background):
    count = 400
    x = np.eye(count)
    y = RNG.normal(size=count) * 1.05 ** np.arange(count) / 1.05**count
    forest = weald.RandomForestRegressor(1, bootstrap=False).fit(x, y)
    assert forest.tree(0).depth.max() > 300
    # A row of ones violates every split on the longest path.
    rows = np.vstack([x[:2], np.ones(count), np.zeros(count), RNG.random(count) < 0.5])
    result = compute_shap_values(forest, rows, background=rows[::-1] if has_background else None)
    assert_allclose(sum_values(result), forest.predict(rows), rtol=0, atol=1e-11)


@pytest.mark.parametrize(("scale", "offset"), [(1e200, 0), (1e-200, 0), (1, 1e9)])
def test_values_follow_the_units_of_the_response(scale, offset):
    y = np.round(Y * 64) / 64
    expected, actual = (
        compute_shap_values(fit_forest("RandomForestRegressor", X, response), QUERIES).values
        for response in (y, y * 2.0 ** round(np.log2(scale)) + offset)
    )
    assert_allclose(actual / 2.0 ** round(np.log2(scale)), expected, atol=1e-9)


def test_shapes_follow_the_estimate():
    outputs = pd.DataFrame({"a": Y, "b": -Y})
    forest = weald.DistributionalForest(20, random_state=0).fit(X, outputs)
    for result in (compute_shap_values(forest, QUERIES, quantile=q) for q in (None, 0.3)):
        assert (result.values.shape, result.output_names) == ((9, 4, 2), ("a", "b"))
    assert compute_shap_values(forest, X[:0]).values.shape == (0, 4, 2)
    arms = np.arange(len(Y)) % 3
    forest = weald.MultiArmCausalForest(20, random_state=0).fit(X, outputs, treatment=arms)
    result = compute_shap_values(forest, QUERIES)
    assert_allclose(sum_values(result), forest.predict(QUERIES), atol=1e-9)
    assert result.to_shap().shape == (9, 4, 4)


def test_tables_threads_and_batches_give_the_same_bits():
    forest = fit_forest("QuantileForest", X, Y)
    expected = compute_shap_values(forest, X).values
    assert_array_equal(
        compute_shap_values(forest, pl.from_pandas(X)[70:71]).values[0], expected[70]
    )
    assert_array_equal(compute_shap_values(forest.set_params(n_jobs=3), X).values, expected)
    matrix = RNG.poisson(0.5, (len(Y), 5)).astype(float)
    forest = fit_forest("RandomForestRegressor", matrix, Y)
    dense = compute_shap_values(forest, matrix, background=matrix[:9])
    compressed = sparse.csc_array(matrix)
    assert_array_equal(
        compute_shap_values(forest, compressed, background=compressed[:9]).values, dense.values
    )
    matrix[:] = -1
    assert dense.data.min() == 0


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("RegressionForest", {"time": 1}, weald.CapabilityError, "argument time.*survival"),
        ("CausalForest", {"quantile": 0.5}, weald.CapabilityError, "argument quantile"),
        ("RegressionForest", {"quantile": 95}, ValueError, r"quantile must be .*got 95"),
        ("RegressionForest", {"quantile": [0.1, 0.9]}, ValueError, "quantile must be a float"),
        ("SurvivalForest", {"time": np.nan}, ValueError, "time must be .*got nan"),
        ("RegressionForest", {"background": X[:0]}, ValueError, "background must have at least"),
        ("RegressionForest", {"background": X[["town"]]}, ValueError, "background must be a table"),
    ],
)
def test_invalid_arguments_are_named(name, arguments, error, message):
    with pytest.raises(error, match=message):
        compute_shap_values(fit_forest(name, X, Y), QUERIES, **arguments)


def test_a_result_beyond_the_limit_is_refused_before_any_work():
    forest = weald.RandomForestRegressor(1).fit(sparse.eye_array(4, 100_000, format="csr"), Y[:4])
    with pytest.raises(ValueError, match="limit is 2,147,483,648"):
        compute_shap_values(forest, sparse.csr_array((30_000, 100_000)))
    rows = sparse.csr_array((3000, 100_000))
    with pytest.raises(ValueError, match="background must have at most 268435456 cells"):
        compute_shap_values(forest, rows[:1], background=rows)


def test_result_prints_pickles_plots_and_converts_in_the_users_terms():
    forest = fit_forest("RandomForestClassifier", X, np.where(Y > 2.5, "yes", "no"))
    data = pickle.dumps(compute_shap_values(forest, QUERIES))
    assert b"weald." not in data
    result = pickle.loads(data)
    assert str(result).splitlines()[2].startswith("signal")
    swarm = result.plot(Figure().subplots())
    swarm.figure.draw_without_rendering()
    assert swarm.get_xlabel().endswith("probability: yes")
    drawn = np.sort(swarm.collections[0].get_offsets()[:, 0])
    assert_array_equal(drawn, np.sort(result.values[:, 0, 1]))
    waterfall = result.plot(Figure().subplots(), output="no", row=1)
    top = waterfall.patches[0]
    assert_allclose(top.get_x() + top.get_width(), forest.predict_proba(QUERIES)[1, 0])
    assert "town = B" in [label.get_text() for label in waterfall.get_yticklabels()]
    with pytest.raises(ValueError, match=r"output must be one of \('no', 'yes'\)"):
        result.plot(output="maybe")
    explanation = result.to_shap()
    assert isinstance(explanation, shap.Explanation)
    assert_array_equal(explanation[:, "town", "yes"].values, result.values[:, 2, 1])
    assert explanation.display_data[1, 2] == "B"
