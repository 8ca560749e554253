"""Partial dependence, the curves of single rows, and accumulated local effects."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from forests import (
    ALL,
    EFFECTS,
    SURVIVAL,
    fit_forest,
    make_response,
    parametrize_forests,
    predict_matrix,
)
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.inspection import partial_dependence

import weald
from weald import compute_accumulated_local_effects, compute_partial_dependence

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

BOTH = pytest.mark.parametrize(
    "compute", [compute_partial_dependence, compute_accumulated_local_effects], ids=["pd", "ale"]
)
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "signal": RNG.uniform(size=200),
        "gap": np.where(RNG.random(200) < 0.2, np.nan, RNG.normal(size=200)),
        "town": RNG.choice(["A", "$B$", "<b>"], 200),
        "grade": pd.Categorical.from_codes(RNG.integers(3, size=200), ["low", "fair", "top"], True),
    }
)
Y = make_response(X["signal"].to_numpy()) + X["gap"].isna().to_numpy()


@pytest.fixture(scope="module")
def forest():
    return fit_forest("DistributionalForest", X, Y, n_estimators=100)


@parametrize_forests(ALL)
def test_curves_are_the_predictions_of_the_modified_rows(name):
    forest = fit_forest(name, X, Y)
    result = compute_partial_dependence(forest, X, "gap", grid=4, individual=True)
    assert len(result.grid) == 5
    assert np.isnan(result.grid[-1])
    expected = np.stack([predict_matrix(forest, X.assign(gap=v)) for v in result.grid], axis=1)
    assert_allclose(result.individual.reshape(expected.shape), expected, atol=1e-10)
    for values in (
        result.values,
        compute_partial_dependence(forest, X, 1, grid=4, level=None).values,
    ):
        assert_allclose(values.reshape(5, -1), expected.mean(axis=0), atol=1e-10)


def test_a_surface_of_a_functional_has_the_users_levels(forest):
    result = compute_partial_dependence(
        forest, X[:20], ("town", "grade"), lambda d: d.quantile([0.1, 0.9]), level=None
    )
    assert [list(points) for points in result.grid] == [["$B$", "<b>", "A"], ["low", "fair", "top"]]
    expected = forest.predict(X[:20].assign(town="A", grade="fair"), quantiles=[0.1, 0.9])
    assert_allclose(result.values[2, 1], expected.mean(axis=0))
    means = compute_partial_dependence(forest, X, ("town", 0), grid=[["A"], [0.9, 0.1]]).values
    assert_allclose(means[0, 1], forest.predict(X.assign(town="A", signal=0.1)).mean())


@pytest.mark.parametrize("name", ["RandomForestRegressor", "DistributionalForest"])
def test_means_use_every_row_and_other_quantities_a_sample(name):
    x = RNG.uniform(size=(1500, 2))
    forest = fit_forest(name, x, 30 * x[:, 0] * x[:, 1] + RNG.normal(size=1500))
    result = compute_partial_dependence(forest, x, 0, grid=[1.0], level=None, max_rows=10)
    assert_allclose(result.values, forest.predict(np.c_[np.ones(1500), x[:, 1]]).mean(), rtol=1e-12)
    result = compute_partial_dependence(
        forest, x, 0, lambda d: d.quantile(0.5), grid=[1.0], individual=True, max_rows=10
    )
    expected = forest.predict(np.c_[np.ones(10), x[result.rows, 1]], quantiles=0.5)
    assert_array_equal(result.individual[:, 0], expected)


def test_survival_at_a_time_has_a_band_within_its_bounds():
    forest = fit_forest("SurvivalForest", X, Y)
    result = compute_partial_dependence(forest, X, "signal", time=2.0, grid=[0.0, 1.0])
    assert_allclose(result.values[1], forest.predict_survival(X.assign(signal=1.0), 2.0).mean())
    assert (result.lower >= 0).all()
    assert (result.upper <= 1).all()


@parametrize_forests(EFFECTS + SURVIVAL)
def test_scikit_learn_computes_the_same_curve(name):
    forest = fit_forest(name, X, Y)
    expected = partial_dependence(forest, X, "signal", grid_resolution=3)
    result = compute_partial_dependence(forest, X, "signal", grid=expected["grid_values"][0])
    assert_allclose(result.values.T.ravel(), expected["average"].ravel(), atol=1e-10)


def test_local_effects_follow_their_definition(forest):
    result = compute_accumulated_local_effects(forest, X, "gap", grid=5)
    edges, steps = result.grid, []
    assert (edges[0], edges[-1]) == (X["gap"].min(), X["gap"].max())
    for low, high in pairwise(edges):
        rows = X[X["gap"].between(low, high)]
        steps.append(
            np.mean(forest.predict(rows.assign(gap=high)) - forest.predict(rows.assign(gap=low)))
        )
    assert_allclose(np.diff(result.values), steps, atol=1e-12)
    towns = compute_accumulated_local_effects(forest, X, "town")
    assert_allclose(towns.values @ X["town"].value_counts()[towns.grid], 0, atol=1e-10)


def test_a_surface_of_local_effects_is_the_interaction_alone():
    x = np.indices((4, 4)).reshape(2, -1).T.repeat(5, axis=0)
    a, b = x.T
    for factor in 0, 2:
        y = a**2 + 3 * b + factor * (a - 1.5) * (b - 1.5)
        forest = weald.RandomForestRegressor(1, bootstrap=False).fit(x, y)
        expected = factor * np.outer(np.arange(4) - 1.5, np.arange(4) - 1.5)
        assert_allclose(
            compute_accumulated_local_effects(forest, x, (0, 1)).values, expected, atol=1e-12
        )


def test_levels_are_ordered_by_the_other_columns():
    position = RNG.integers(5, size=300)
    table = pd.DataFrame(
        {"name": np.array(list("DAEBC"))[position], "size": position + RNG.random(300)}
    )
    forest = fit_forest("RandomForestRegressor", table, position)
    assert "".join(compute_accumulated_local_effects(forest, table, "name").grid) in {
        "DAEBC",
        "CBEAD",
    }


@BOTH
def test_bands_cover_a_known_effect_and_exclude_a_flat_one(compute):
    covered = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x = rng.uniform(size=(800, 4))
        y = 3 * (x[:, 0] - 0.5) + np.cos(2 * np.pi * x[:, 1]) + rng.normal(size=800)
        forest = weald.RegressionForest(200, random_state=seed).fit(x, y)
        result = compute(forest, x, 0, grid=8)
        truth = 3 * (result.grid - 0.5)
        covered.append((result.lower <= truth) & (truth <= result.upper))
        assert result.upper[0] < result.lower[-1]
    assert np.mean(covered) >= 0.85


@BOTH
def test_table_types_and_threads_give_the_same_curve(compute, forest):
    expected = compute(forest, X, "town")
    assert_array_equal(compute(forest, pl.from_pandas(X), 2).std_error, expected.std_error)
    matrix = RNG.poisson(1, (len(Y), 3))
    original = matrix.copy()
    forest = fit_forest("QuantileForest", matrix, Y)
    expected = compute(forest, matrix, (2, 0), grid=[[0, 0.5, 2], 3]).values
    actual = compute(
        forest.set_params(n_jobs=3), sparse.csc_array(matrix), (2, 0), grid=[[0, 0.5, 2], 3]
    )
    assert_array_equal(actual.values, expected)
    assert_array_equal(matrix, original)


@BOTH
@pytest.mark.parametrize(
    ("features", "arguments", "message"),
    [
        ("size", {}, "'size' in the argument features"),
        ([0, 1, 2], {}, "features must be one column or two"),
        (["gap", 1], {}, "two different ones"),
        ("town", {"grid": ["A", "Z"]}, "grid has 'Z', which is no level"),
        ("gap", {"grid": 1}, "grid must be an int from 2"),
        (["gap", 0], {"grid": [1, 2, 3]}, "one entry for each of the 2 features"),
        (["gap", 0], {"grid": [range(400)] * 2}, "limit is 100,000"),
        ("gap", {"level": 95}, "level"),
        ("gap", {"time": 1}, "argument time"),
        ("gap", {"functional": lambda d: 1.0}, "functional must return"),
    ],
)
def test_invalid_arguments_are_named(compute, forest, features, arguments, message):
    with pytest.raises(ValueError, match=message):
        compute(forest, X, features, **arguments)


@BOTH
@pytest.mark.parametrize("features", ["gap", "town", ("signal", "grade"), ("town", "gap")])
def test_results_pickle_print_and_plot(compute, forest, features):
    data = pickle.dumps(compute(forest, X, features, grid=4))
    assert b"weald." not in data
    result = pickle.loads(data)
    assert str(result).split()[0] == result.feature_names[0]
    ax = result.plot(Figure().subplots())
    ax.figure.draw_without_rendering()
    assert ax.get_xlabel() == result.feature_names[0]
    if features == "gap":
        assert_array_equal(ax.lines[0].get_ydata(), result.values[:4])
