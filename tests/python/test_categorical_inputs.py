"""Ordered columns, `categorical_features`, levels matched by value, and text encoding."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy import nan
from numpy.testing import assert_array_equal
from scipy import sparse

import weald
from weald._data.schema import Schema
from weald._data.table import read_queries, read_training, to_dense
from weald._data.training_data import TrainingData

LEVELS = ["low", "medium", "unused", "high", "extreme"]
RNG = np.random.default_rng(0)
CODES = RNG.choice([0, 1, 3, 4], 120)
VALUES = [LEVELS[code] for code in CODES]
Y = CODES + RNG.normal(size=120)
ORDERED = pd.DataFrame({"grade": pd.Categorical(VALUES, LEVELS, ordered=True)})
ENUM = pl.DataFrame({"grade": VALUES}, schema={"grade": pl.Enum(LEVELS)})


def make_dictionary(indices, levels):
    return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int8()), levels, ordered=True)


@pytest.mark.parametrize(
    "X",
    [
        ORDERED,
        ENUM,
        pa.table(ENUM),
        pa.table(ORDERED),
        pa.record_batch({"grade": make_dictionary(CODES, LEVELS)}),
        pa.table(ORDERED).to_pandas(types_mapper=pd.ArrowDtype),
    ],
)
def test_ordered_dtypes_keep_all_declared_levels(X):
    schema, columns = read_training(X)
    assert schema == Schema(1, ("grade",), {0: tuple(LEVELS)}, ordered_columns=frozenset({0}))
    assert_array_equal(columns[0], CODES)


@pytest.mark.parametrize(
    "cls", [weald.RandomForestRegressor, weald.ExtraTreesRegressor, weald.DistributionalForest]
)
def test_ordered_column_gives_the_forest_of_its_codes(cls, tmp_path):
    expected = cls(8, random_state=0).fit(CODES[:, None], Y).predict(np.c_[[0, 1, 2, 3, 4, nan]])
    forest = cls(8, random_state=0).fit(ORDERED, Y)
    forest.save(tmp_path / "model")
    texts = [*LEVELS, "unseen"]
    reordered = pd.Categorical(texts, sorted(texts), ordered=True)
    for restored in forest, weald.load(tmp_path / "model"), pickle.loads(pickle.dumps(forest)):
        assert restored.get_fitted_forest().schema.ordered_columns == {0}
        for column in texts, reordered:
            assert_array_equal(restored.predict(pd.DataFrame({"grade": column})), expected)


def test_ordered_numbers_follow_the_declared_order():
    schema, columns = read_training(pd.DataFrame({"c": pd.Categorical([1, 3], [3, 2, 1], True)}))
    assert schema.levels == {0: (3, 2, 1)}
    assert_array_equal(columns[0], [2, 0])


def test_arrow_chunks_may_omit_levels_but_not_reorder_them():
    complete, subset = make_dictionary([0, 2], ["c", "b", "a"]), make_dictionary([1], ["c", "a"])
    schema, columns = read_training(pa.table({"c": pa.chunked_array([subset, complete])}))
    assert schema.levels == {0: ("c", "b", "a")}
    assert_array_equal(columns[0], [2, 0, 2])
    conflicting = pa.chunked_array([complete, make_dictionary([0], ["a", "c"])])
    with pytest.raises(ValueError, match="'c' of X is ordered, but its chunks declare different"):
        read_training(pa.table({"c": conflicting}))


def test_tree_text_shows_the_level_at_the_threshold():
    tree = weald.RandomForestRegressor(1, random_state=0).fit(ORDERED, CODES >= 1).tree(0)
    assert tree.ordered_levels == {0: tuple(LEVELS)}
    assert "grade <= low" in tree.to_text()
    assert "grade > low" in tree.to_text()


def test_merge_requires_the_same_order():
    def fit_forest(X, seed):
        return weald.RandomForestRegressor(2, random_state=seed).fit(X, Y)

    first = fit_forest(ORDERED, 0)
    assert weald.merge([first, fit_forest(ENUM, 1)]).tree(3).ordered_levels == {0: tuple(LEVELS)}
    descending = ORDERED.assign(grade=ORDERED["grade"].cat.reorder_categories(LEVELS[::-1]))
    with pytest.raises(ValueError, match="same ordered levels in the same order"):
        weald.merge([first, fit_forest(descending, 1)])


MIXED = pd.DataFrame({"a": [30, 10, 20], "b": pd.Categorical([5, 7, 5])})


@pytest.mark.parametrize(
    ("categorical_features", "expected"),
    [
        ("from_dtype", {1: (5, 7)}),
        (None, {1: (5, 7)}),
        ([], {}),
        ([0], {0: (10, 20, 30)}),
        (["a"], {0: (10, 20, 30)}),
        (pd.Index(["b", "a"]), {0: (10, 20, 30), 1: (5, 7)}),
        (np.array([True, False]), {0: (10, 20, 30)}),
    ],
)
def test_categorical_features_selects_the_columns(categorical_features, expected):
    data = TrainingData.read(MIXED, categorical_features=categorical_features)
    assert data.schema.levels == expected
    assert_array_equal(data.columns[1], [0, 1, 0] if 1 in expected else [5, 7, 5])


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_categorical_features_applies_to_matrices(convert):
    schema, _ = read_training(convert([[0, 1.5], [-4, 2.5], [nan, 0]]), [0])
    assert schema.levels == {0: (-4, 0)}
    queries = read_queries(convert([[0, 1], [9, 1]]), schema, "forest")
    assert_array_equal(to_dense(queries)[:, 0], [1, nan])


@pytest.mark.parametrize(
    ("X", "categorical_features", "message"),
    [
        (MIXED, [2], r"\[0, n_features - 1\], got 2"),
        (MIXED, [-1], r"\[0, n_features - 1\], got -1"),
        (MIXED, [True], r"boolean mask must have shape"),
        (MIXED, ["c"], "'c' which is not a valid feature name"),
        (MIXED, [0.0], "array-like of bool, int or str"),
        (MIXED, [0, "a"], "array-like of bool, int or str"),
        (MIXED, "a", "array-like of bool, int or str"),
        (MIXED.to_numpy(), ["a"], "without feature names"),
        (ORDERED, [], "'grade' of X must hold numbers, as categorical_features does not list"),
    ],
)
def test_invalid_categorical_features(X, categorical_features, message):
    with pytest.raises(ValueError, match=message):
        read_training(X, categorical_features)


DAYS = pd.date_range("2024-01-01", periods=3)
INSTANTS = DAYS.tz_localize("UTC")
DURATIONS = [datetime.timedelta(days=-1, seconds=1), datetime.timedelta(0), datetime.timedelta(2)]
INTERVALS = pd.interval_range(0, 30, 3)


@pytest.mark.parametrize(
    ("fitted", "queried"),
    [
        (pd.Categorical(INTERVALS), pd.cut([5, 15, 25], [0.0, 10.0, 20.0, 30.0])),
        (pd.cut([5, 15, 25], [0, 10, 20, np.inf]), pd.cut([5, 15], [0, 10, 20])),
        (pd.Categorical(INTERVALS), INTERVALS.astype(object)),
        (pd.Categorical(INSTANTS), pd.Categorical(INSTANTS.tz_convert("Asia/Tokyo"))),
        (pd.Categorical(DAYS), pd.Categorical(DAYS.date)),
        (pd.Categorical(DAYS), DAYS),
        (pd.Categorical(DURATIONS), pd.Series(DURATIONS, dtype=object)),
        (pd.Categorical(DURATIONS), pd.to_timedelta(DURATIONS)),
        (pd.Categorical([(1, 2), (3, 4)]), pd.Categorical([(1.0, np.int64(2)), (3.0, 4.0)])),
    ],
)
def test_equal_levels_match_regardless_of_their_text(fitted, queried):
    X = pd.DataFrame({"c": fitted})
    forest = weald.RandomForestRegressor(1).fit(X, np.arange(len(X)))
    # A saved model holds only the text of such levels.
    schema = pickle.loads(pickle.dumps(forest)).get_fitted_forest().schema
    codes = read_queries(pd.DataFrame({"c": queried}), schema, "forest")[0]
    assert_array_equal(codes, read_training(X)[1][0][: len(queried)])


@pytest.mark.parametrize(
    ("fitted", "queried"),
    [
        (INTERVALS, INTERVALS.set_closed("left")),
        (INSTANTS, INSTANTS + pd.Timedelta(1, "ns")),
        (INSTANTS, DAYS),
        (["(0, 10]"], ["(0.0, 10.0]"]),
    ],
)
def test_different_levels_do_not_match(fitted, queried):
    schema, _ = read_training(pd.DataFrame({"c": pd.Categorical(fitted)}))
    codes = read_queries(pd.DataFrame({"c": pd.Categorical(queried)}), schema, "forest")[0]
    assert np.isnan(codes).all()


def test_record_batches_keep_their_names():
    X, y = pa.record_batch({"a": CODES, "b": Y}), pa.record_batch({"u": Y, "v": -Y})
    forest = weald.DistributionalForest(2).fit(X, y)
    assert list(forest.feature_names_in_) == ["a", "b"]
    assert forest.tree(0).output_names == ("u", "v")
    with pytest.raises(ValueError, match="same order"):
        forest.predict(X.select(["b", "a"]))


INVALID = "caf\udce9"
INVALID_NAMES = pd.Index([INVALID], dtype=object)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (pd.DataFrame([[0], [1]], columns=INVALID_NAMES), [0, 1], "name of column 0 of X"),
        ([[INVALID], ["tea"]], [0, 1], "Column 0 of X: each level"),
        ([[b"caf\xe9"], [b"tea"]], [0, 1], "Column 0 of X: each level"),
        ([[0], [1]], [INVALID, "tea"], "Each label in y"),
        ([[0], [1]], pd.Series([0, 1], name=INVALID), "Each column name of y"),
    ],
)
def test_invalid_utf8_raises_before_training(X, y, message, monkeypatch):
    monkeypatch.setattr(weald._core, "fit", lambda *_: pytest.fail("Training started."))
    with pytest.raises(ValueError, match=f"{message} must be valid UTF-8, got b?'caf"):
        weald.RandomForestClassifier(2).fit(X, y)
