"""ForestImputer: accuracy, the caller's tables, new rows and multiple imputation."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import weald
from bench.imputation_coverage import make_table, pool_slopes

ROW_COUNT = 120
GRADES = pd.CategoricalDtype(["low", "unused", "high"], ordered=True)


def make_imputer(**parameters):
    return weald.ForestImputer(0, **{"n_estimators": 10, "n_jobs": 1} | parameters)


def make_mixed_table():
    """Return a table in which `group` decides every column, and a copy with missing cells."""
    group = np.arange(ROW_COUNT) % 2
    columns = {
        "group": group,
        "float": (group + 0.5).astype(np.float32),
        "integer": pd.array(3 + 4 * group, dtype="Int8"),
        "boolean": pd.array(group == 1, dtype="boolean"),
        "text": pd.array(np.array(["a", " é "])[group], dtype="str"),
        "category": pd.Categorical.from_codes(group, ["z", "y", "unused"]),
        "ordered": pd.Categorical.from_codes(2 * group, dtype=GRADES),
    }
    complete = pd.DataFrame(columns)
    mask = np.arange(ROW_COUNT)[:, None] % 11 == np.arange(len(columns)) - 1
    return complete, complete.mask(mask)


def make_numbers(row_count=200, column_count=4):
    rng = np.random.default_rng(0)
    complete = rng.normal(size=(row_count, 1)) + 0.3 * rng.normal(size=(row_count, column_count))
    return complete, np.where(rng.random(complete.shape) < 0.15, np.nan, complete)


@parametrize_with_checks([make_imputer(n_estimators=3, max_iter=2)])
def test_imputer_passes_check(estimator, check):
    check(estimator)


def convert_to_polars(table):
    return pl.from_pandas(table).cast({"ordered": pl.Enum(GRADES.categories.tolist())})


def convert_to_arrow(table):
    return pa.Table.from_pandas(table, preserve_index=False)


CONVERSIONS = {
    "pandas": lambda table: table.set_axis([7] * ROW_COUNT),
    "pandas objects": lambda table: table.astype(object),
    "pandas on Arrow": lambda table: convert_to_arrow(table).to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": convert_to_polars,
    "Arrow": convert_to_arrow,
    "Arrow from Polars": lambda table: pa.table(convert_to_polars(table)),
    "Arrow batch": lambda table: convert_to_arrow(table).to_batches()[0],
}


@pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=CONVERSIONS)
def test_table_keeps_its_type_and_gets_the_true_cells(convert):
    complete, incomplete = make_mixed_table()
    expected, X = convert(complete), convert(incomplete)
    imputer = make_imputer(max_features=None).fit(X)
    for result in imputer.transform(X), *imputer.draw_imputations(X, 1, n_iter=1):
        assert type(result) is type(X)
        assert result.equals(expected)
        if not isinstance(X, pd.DataFrame):
            assert result.schema == X.schema
    assert X.equals(convert(incomplete))


def test_arrays_keep_their_dtype():
    complete, incomplete = make_mixed_table()
    imputer = make_imputer(max_features=None)
    assert imputer.fit_transform(incomplete.to_numpy()).tolist() == complete.to_numpy().tolist()
    integers = np.tile([[1, 5], [2, 9]], (20, 1))
    masked = np.ma.masked_array(integers, copy=True)
    masked[3, 1] = 0
    masked[3, 1] = np.ma.masked
    result = imputer.fit_transform(masked)
    assert (result.dtype, result.tolist()) == (integers.dtype, integers.tolist())
    assert masked.mask[3, 1]
    imputer.fit(np.tile([["a", "short"], ["b", "much longer"]], (20, 1)))
    assert imputer.transform(np.array([["b", ""]])).tolist() == [["b", "much longer"]]


def test_unusual_dtypes_keep_their_observed_cells():
    group = np.arange(40) % 2
    expected = pd.DataFrame(
        {
            "group": group,
            "interval": pd.cut(group, 2),
            "large": pd.array(2**60 + 1 + 1024 * group, dtype="Int64"),
            "sparse": pd.arrays.SparseArray(group * 1.0, fill_value=0.0),
            "decimal": pd.array(
                [Decimal(int(g)) for g in group], pd.ArrowDtype(pa.decimal128(5, 2))
            ),
        }
    )
    X = expected.copy()
    X.loc[0, ["interval", "decimal"]] = None
    X.loc[1, "large"] = None
    X["sparse"] = pd.arrays.SparseArray(np.r_[np.nan, group[1:]], fill_value=0.0)
    result = make_imputer(max_features=None).fit_transform(X)
    assert result.large[1] - expected.large[1] in (-1, 0)
    pd.testing.assert_frame_equal(result.drop(1), expected.drop(1), check_exact=True)


def test_error_is_near_that_of_the_true_conditional_mean():
    complete, X = make_numbers(400)
    result, mask = make_imputer(n_estimators=30).fit_transform(X), np.isnan(X)
    assert_array_equal(result[~mask], X[~mask])
    precision = (~mask).sum(axis=1, keepdims=True) + 0.3**2
    best = np.nansum(X, axis=1, keepdims=True) / precision
    assert np.std((result - complete)[mask]) < 1.2 * np.std((best - complete)[mask])


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_new_rows_may_lack_any_column_and_hold_new_levels(make_frame):
    training = {"x": [0.0, 1.0] * 30, "text": ["a", "b"] * 30, "flag": [False, True] * 30}
    imputer = make_imputer(max_features=None).fit(make_frame(training))
    for row, expected in [
        ({"x": [1.0], "text": [None], "flag": [None]}, [1.0, "b", True]),
        ({"x": [1.0], "text": [np.nan], "flag": [np.nan]}, [1.0, "b", True]),
        ({"x": [None], "text": ["new"], "flag": [False]}, [0.0, "new", False]),
        ({"x": [1.0], "text": [" "], "flag": [True]}, [1.0, "b", True]),
    ]:
        result = imputer.transform(make_frame(row))
        assert result.shape == (1, 3)
        cells = [np.asarray(result[name]).tolist()[0] for name in row]
        assert list(map(repr, cells)) == list(map(repr, expected))


def test_categories_of_new_rows_are_extended_unless_ordered():
    complete, incomplete = make_mixed_table()
    imputer = make_imputer(max_features=None).fit(complete)
    row = incomplete.iloc[[4]].assign(category=lambda t: t.category.cat.remove_unused_categories())
    assert imputer.transform(row).category.tolist() == ["z"]
    row = incomplete.iloc[[5]].assign(ordered=lambda t: t.ordered.cat.remove_categories("high"))
    with pytest.raises(ValueError, match="ordered dtype without the imputed level 'high'"):
        imputer.transform(row)


def test_result_depends_only_on_the_seed_and_the_row():
    X = make_numbers()[1]
    X[0] = np.nan
    imputer, threaded = make_imputer().fit(X), make_imputer(n_jobs=3).fit(X)
    result = imputer.transform(X)
    assert np.isfinite(result).all()
    assert_array_equal(np.vstack([imputer.transform(row[None]) for row in X[:12]]), result[:12])
    assert imputer.transform(X[:0]).shape == (0, 4)
    draws = imputer.draw_imputations(X, 2, n_iter=1)
    assert (draws[0] != draws[1]).any()
    state = pickle.dumps(imputer)
    assert b"weald.imputation" not in state
    for other in threaded, pickle.loads(state):
        assert_array_equal(other.transform(X), result)
        assert_array_equal(other.draw_imputations(X, 2, n_iter=1), draws)


def test_extreme_values_are_handled():
    X = make_numbers(60)[1]
    expected = make_imputer().fit_transform(X)
    assert_allclose(make_imputer().fit_transform(X * 2.0**700) / 2.0**700, expected)
    X[:2, 0], X[:, 1] = [np.inf, -np.inf], X[:, 1] * 0 + 0.1
    imputer = make_imputer().fit(X)
    for result in imputer.transform(X), *imputer.draw_imputations(X, 1, n_iter=1):
        assert_array_equal(np.isfinite(result), ~np.isinf(X))
        assert_array_equal(result[:, 1], 0.1)
    single = make_imputer().fit([[2.0], [np.nan]])
    assert single.transform([[np.nan]]) == single.draw_imputations([[np.nan]], 1)[0] == 2


def test_empty_columns_and_identifiers_stay_missing():
    X = pd.DataFrame({"x": [np.nan, *[1.0] * 2999], "empty": np.nan})
    X["id"] = [None, *(f"id {index}" for index in range(2999))]
    with pytest.warns(UserWarning, match="2 column.* keep their missing cells, such as 'empty'"):
        result = make_imputer().fit_transform(X)
    pd.testing.assert_frame_equal(result, X.assign(x=1.0))
    with pytest.warns(UserWarning, match="keep their missing cells"):
        assert np.isnan(make_imputer().fit([[np.nan]]).draw_imputations([[np.nan]], 1)).all()


def test_column_of_many_repeated_levels_is_imputed():
    codes = np.arange(1000) % 100
    expected = pd.DataFrame({"x": codes, "region": [f"region {code}" for code in codes]})
    X = expected.assign(region=expected.region.mask(expected.index < 100))
    imputer = make_imputer(max_features=None).fit(X)
    assert (imputer.transform(X) == expected).region[:100].mean() > 0.95


def test_wide_table_uses_the_most_correlated_columns():
    X = np.random.default_rng(0).normal(size=(60, 130))
    X[:, 0], X[:10, 0] = -X[:, -1], np.nan
    imputer = make_imputer(n_estimators=2, max_features=None).fit(X)
    assert np.corrcoef(imputer.transform(X)[:10, 0], X[:10, -1])[0, 1] < -0.8
    assert {len(model.predictors) for model in imputer._chain.models} == {100}


def test_invalid_input_is_rejected():
    with pytest.raises(TypeError, match=r"sparse csr_array.*X\.toarray\(\)"):
        make_imputer().fit(sparse.csr_array(np.eye(3)))
    with pytest.raises(TypeError, match=r"'day' of X holds dates.*Convert it to numbers"):
        make_imputer().fit(pd.DataFrame({"day": pd.date_range("2020", periods=3)}))
    with pytest.raises(ValueError, match="max_iter of ForestImputer must be an int >= 1, got 0"):
        make_imputer(max_iter=0).fit(np.eye(3))
    with pytest.raises(ValueError, match="n_imputations must be an int >= 1, got 0"):
        make_imputer().fit(np.eye(3)).draw_imputations(np.eye(3), 0)
    with pytest.raises(NotFittedError):
        make_imputer().draw_imputations(np.eye(3))


def test_pipeline_and_set_output():
    complete, X = make_numbers()
    pipeline = make_pipeline(make_imputer(), LinearRegression()).set_output(transform="pandas")
    assert pipeline.fit(X, complete.sum(axis=1)).score(X, complete.sum(axis=1)) > 0.95
    assert pipeline[0].transform(X).columns.tolist() == ["x0", "x1", "x2", "x3"]
    table = make_mixed_table()[1].set_axis(range(5, 5 + ROW_COUNT))
    imputer = make_imputer().set_output(transform="pandas")
    result = imputer.fit_transform(table)
    assert result.dtypes.equals(table.dtypes)
    assert result.index.equals(table.index)
    assert imputer.get_feature_names_out().tolist() == table.columns.tolist()


def test_draws_keep_the_slope_and_vary_with_the_model():
    table = make_table(np.random.default_rng(0), {"x": "y"}, row_count=2000)
    slope, half_width = pool_slopes(make_imputer().fit(table).draw_imputations(table, 5))
    assert abs(slope - 1) < half_width < 0.15
    # With a fixed model, the mean of 2,000 draws would vary by only 1 / sqrt(2,000) = 0.02.
    X = np.r_[np.random.default_rng(0).normal(size=25), np.full(2000, np.nan)][:, None]
    means = np.mean(make_imputer().fit(X).draw_imputations(X, 30), axis=(1, 2))
    assert 0.12 < means.std() < 0.4


def test_draws_keep_a_point_mass():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    X = np.column_stack([x, np.maximum(x + rng.normal(size=1000), 0)])
    X[:500, 1] = np.nan
    [draw] = make_imputer().fit(X).draw_imputations(X, 1)
    assert np.isin(draw[:500, 1], X[500:, 1]).all()
    assert np.mean(draw[:500, 1] == 0) == pytest.approx(0.5, abs=0.1)


def test_leaf_size_follows_the_noise_of_each_column():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    X[:, 1] = np.sin(3 * X[:, 0])
    mask = np.zeros(X.shape, dtype=bool)
    mask[:100, 1] = mask[100:200, 2] = True
    # The best imputation of the independent column is its mean.
    expected = X * [1, 1, 0]

    def compute_errors(**parameters):
        completed = weald.ForestImputer(0, **parameters).fit_transform(np.where(mask, np.nan, X))
        return np.square((completed - expected) * mask).sum(axis=0)

    errors = compute_errors()
    assert errors[1] < compute_errors(min_samples_leaf=24)[1] / 2
    assert errors[2] < compute_errors(min_samples_leaf=3)[2] / 2
