"""Edge cases of X, in every forest."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from forests import (
    ALL,
    fit_forest,
    iter_trees,
    make_response,
    parametrize_forests,
    predict_matrix,
)
from numpy.testing import assert_array_equal
from scipy import sparse

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RNG = np.random.default_rng(1)
X = RNG.uniform(size=(240, 3))
IS_HIGH = X[:, 0] > 0.5
Y = make_response(IS_HIGH)
MAX_FLOAT = np.finfo(float).max
# All forests share the level encoding, so only these run the slow case of 10,000 levels.
MANY_LEVEL_FORESTS = [
    "ExtraTreesRegressor",
    "HedgedForestRegressor",
    "RandomForestRegressor",
    "RegressionForest",
]


@parametrize_forests(ALL)
def test_close_values_are_separated(name):
    expected = fit_forest(name, IS_HIGH[:, None], Y).apply(IS_HIGH[:, None])
    assert expected.any()
    for low, high in (0, 1e-9), (2**24, 2**24 + 1), (np.nextafter(MAX_FLOAT, 0), MAX_FLOAT):
        column = np.where(IS_HIGH, high, low)[:, None]
        forest = fit_forest(name, column, Y)
        assert_array_equal(forest.apply(column), expected)
        assert np.isfinite(predict_matrix(forest, column)).all()
        assert all(
            low <= tree.threshold[0] < high for tree in iter_trees(forest) if tree.node_count > 1
        )


@parametrize_forests(ALL)
def test_infinities_are_the_extremes(name):
    table = X.copy()
    table[X[:, 0] > 0.9, 0], table[X[:, 0] < 0.1, 0] = np.inf, -np.inf
    forest = fit_forest(name, X, Y)
    assert_array_equal(forest.apply(table), forest.apply(table.clip(-1e300, 1e300)))
    assert np.isfinite(predict_matrix(forest, table)).all()
    infinities = np.where(IS_HIGH, np.inf, -np.inf)[:, None]
    forest = fit_forest(name, infinities, Y)
    assert_array_equal(
        forest.apply(infinities), fit_forest(name, IS_HIGH[:, None], Y).apply(IS_HIGH[:, None])
    )
    assert np.isfinite(predict_matrix(fit_forest(name, table, Y), table)).all()


@parametrize_forests(ALL)
def test_missing_covariates(name):
    table = np.where(RNG.random(X.shape) < [0.2, 1, 0], np.nan, X)
    table[0] = np.nan
    forest = fit_forest(name, table, Y)
    expected = predict_matrix(forest, table)
    assert np.isfinite(expected).all()
    assert all(1 not in tree.feature for tree in iter_trees(forest))
    nulls = {f"x{j}": pa.array(table[:, j], from_pandas=True) for j in range(3)}
    for other in (
        np.where(np.isnan(table), None, table),
        pd.DataFrame(table).astype("Float64"),
        pa.table(nulls),
        pl.DataFrame(nulls),
    ):
        assert_array_equal(predict_matrix(fit_forest(name, other, Y), other), expected)


@parametrize_forests(ALL)
def test_a_missing_value_unseen_in_fit_goes_to_the_larger_child(name):
    for larger in 0, 1:
        is_high = (X[:, :1] < 0.75) == larger
        forest = fit_forest(name, is_high, make_response(is_high[:, 0]))
        assert_array_equal(forest.apply([[np.nan]]), forest.apply([[larger]]))


@parametrize_forests(ALL)
def test_categories_match_by_value_and_an_unseen_level_is_missing(name):
    for count in 64, 65, 300, *([10_000] if name in MANY_LEVEL_FORESTS else []):
        codes = RNG.permutation(max(600, 2 * count)) % count
        table = pd.DataFrame({"island": [f"Île {code}" for code in codes], "x": codes % 2})
        forest = fit_forest(name, table, make_response(codes % 3 == 0), n_estimators=10)
        subset = table[:20]
        declared = subset.astype({"island": pd.CategoricalDtype(subset.island.unique()[::-1])})
        assert_array_equal(predict_matrix(forest, declared), predict_matrix(forest, table)[:20])
        assert_array_equal(
            predict_matrix(forest, subset.assign(island="new")),
            predict_matrix(forest, subset.assign(island=None)),
        )
        assert any(0 in tree.feature for tree in iter_trees(forest))


@pytest.mark.parametrize("count", [65, 300, 3000])
def test_one_split_separates_any_two_sets_of_levels(count):
    codes = np.arange(4 * count) % count
    table, y = pd.DataFrame({"level": pd.Categorical(codes)}), 1.0 * (codes % 7 < 3)
    stump = fit_forest(
        "RandomForestRegressor", table, y, n_estimators=1, max_depth=1, bootstrap=False
    )
    assert_array_equal(stump.predict(table), y)


@pytest.mark.parametrize("row_count", [100, 500, 5000])
def test_a_split_of_one_row_at_either_end_is_found(row_count):
    table = np.random.default_rng(0).uniform(size=(row_count, 4))
    for row in table[:, 2].argmin(), table[:, 2].argmax():
        y = np.where(np.arange(row_count) == row, 0.7 * np.sqrt(row_count), table[:, 0] > 0.5)
        stump = fit_forest(
            "RandomForestRegressor", table, y, n_estimators=1, max_depth=1, bootstrap=False
        )
        assert stump.tree(0).feature[0] == 2


@parametrize_forests(ALL)
def test_errors_name_the_mismatched_column(name):
    table = pd.DataFrame(X, columns=["a", "b", "c"])
    forest = fit_forest(name, table, Y)
    for mismatched, message in [
        (table[["b", "a", "c"]], "Column 0 is 'b', expected 'a'"),
        (table[["a", "c"]], "now missing:\n- b"),
        (table.assign(d=1), "unseen at fit time:\n- d"),
        (table.assign(b=table.b.astype(str)), "Column 'b'.*[Cc]onvert"),
    ]:
        with pytest.raises(ValueError, match=message):
            predict_matrix(forest, mismatched)
    for column in pd.date_range("2020", periods=240), table.b.astype(str):
        with pytest.raises((TypeError, ValueError), match="Column 'b'"):
            fit_forest(name, table.assign(b=column), Y)


@parametrize_forests(ALL)
def test_memory_layouts_give_equal_predictions(name):
    table = np.floor(X * [2, 100, 5]) * (RNG.random(X.shape) < 0.8)
    table.setflags(write=False)
    expected = predict_matrix(fit_forest(name, table, Y), table)
    for other in (
        np.asfortranarray(table),
        np.repeat(table[::-1], 2, axis=1)[::-1, ::2],
        table.astype(np.float32),
        table.astype(np.int8),
        table.astype(">f8"),
        pd.DataFrame(table).astype({0: bool, 1: "Int64", 2: "uint8"}),
        sparse.csr_array(table),
        sparse.coo_matrix(table),
    ):
        assert_array_equal(predict_matrix(fit_forest(name, other, Y), other), expected)
        assert_array_equal(other.toarray() if sparse.issparse(other) else np.array(other), table)


@parametrize_forests(ALL)
def test_a_prediction_does_not_depend_on_its_batch(name):
    forest = fit_forest(name, X, Y).set_params(**{} if name == "TunedForest" else {"n_jobs": 2})
    expected = predict_matrix(forest, X)
    assert predict_matrix(forest, X[:0]).shape == (0, *expected.shape[1:])
    assert_array_equal(predict_matrix(forest, X[77:78]), expected[77:78])
    assert_array_equal(predict_matrix(forest, np.tile(X, (20, 1)))[-240:], expected)
