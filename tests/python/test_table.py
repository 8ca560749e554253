"""Reading X from every table library."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import weald
from weald._data import table
from weald._data.schema import Schema
from weald._data.table import EncodedTable, read_queries, read_training, to_dense

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

nan = np.nan
LIBRARIES = {
    "pandas": pd.DataFrame,
    "objects": lambda data: pd.DataFrame(data, dtype=object),
    "nullable": lambda data: pd.DataFrame(data).convert_dtypes(),
    "pandas-arrow": lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": pa.table,
}


@pytest.fixture(params=LIBRARIES)
def make_frame(request):
    return LIBRARIES[request.param]


def encode_queries(X, schema):
    return to_dense(read_queries(X, schema, "Forest"))


def test_every_library_gives_the_same_columns(make_frame):
    X = make_frame(
        {
            "f": [1.5, None, np.inf, 0.5],
            "i": [1, 2, None, 4],
            "b": [True, None, False, True],
            "s": ["é", "a ", None, "a"],
            "none": [None] * 4,
        }
    )
    expected = [[1.5, 1, 1, 1], [nan, 2, nan, 0], [np.inf, nan, 0, nan], [0.5, 4, 1, 0]]
    schema, columns = read_training(X)
    assert schema == Schema(5, ("f", "i", "b", "s", "none"), {3: ("a", "é")})
    assert_array_equal(to_dense(columns), np.c_[expected, [nan] * 4])
    assert_array_equal(encode_queries(X, schema), to_dense(columns))
    assert encode_queries(X[:0], schema).shape == (0, 5)


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"c": pd.Categorical(["b", None, "a"], categories=["z", "b", "a"])}),
        pa.table(pl.DataFrame({"c": ["b", None, "a"]}, schema={"c": pl.Categorical})),
        pa.record_batch({"c": ["b", None, "a"]}),
        pl.DataFrame({"c": ["b", None, "a"]}, schema={"c": pl.Categorical}),
        pa.table({"c": pa.array(["b", None, "a"]).dictionary_encode()}),
        pa.table({"c": pa.array(["b", None, "a"], pa.string_view())}),
        np.array([["b"], [" "], ["a"]]),
        np.ma.masked_equal([["b"], ["z"], ["a"]], "z"),
        [["b"], [pd.NA], ["a"]],
        [["b"], [pd.NaT], ["a"]],
        [["b"], [nan], ["a"]],
    ],
)
def test_levels_are_canonical(X):
    schema, columns = read_training(X)
    assert schema.levels == {0: ("a", "b")}
    assert_array_equal(columns[0], [1, nan, 0])


@pytest.mark.parametrize("count", [64, 65, 300, 10_000])
def test_many_levels_and_an_unseen_level(make_frame, count):
    levels = [f"L{index:05}" for index in range(count)]
    schema, columns = read_training(make_frame({"c": levels[::-1]}))
    assert_array_equal(columns[0], np.arange(count)[::-1])
    assert_array_equal(encode_queries(make_frame({"c": ["new", levels[7]]}), schema), [[nan], [7]])


def test_numeric_frames_of_mixed_dtypes_keep_their_values():
    X = pd.DataFrame({"f": np.float32([0.1, nan]), "i": [2**53 - 1, -1], "u": np.uint64([0, 9])})
    expected = [[np.float32(0.1).item(), 2**53 - 1, 0], [nan, -1, 9]]
    for other in X, X.astype({"i": "Int64"}), X.astype({"u": "category"}):
        assert_array_equal(encode_queries(other, Schema(3, ("f", "i", "u"))), expected)
    with pytest.raises(TypeError, match="'u' of X holds dates"):
        encode_queries(X.assign(u=pd.Timestamp(0)), Schema(3, ("f", "i", "u")))


def test_composed_and_decomposed_accents_are_one_level():
    schema, _ = read_training([["\u00e9"], ["e\u0301"]])
    assert schema.levels == {0: ("\u00e9",)}
    assert_array_equal(encode_queries([["e\u0301"]], schema), [[0]])


def test_number_levels_match_by_value(make_frame):
    schema, _ = read_training(pa.table({"c": pa.array([10, 2, None]).dictionary_encode()}))
    assert schema.levels == {0: (2, 10)}
    assert_array_equal(
        encode_queries(make_frame({"c": [10.0, 3.0, 2.0]}), schema), [[1], [nan], [0]]
    )
    assert_array_equal(encode_queries(make_frame({"c": ["10"]}), schema), [[1]])


@pytest.mark.parametrize(
    "values",
    [
        ["1,5", "2,25"],
        [" 1.5", "2 "],
        ["1", "N/A", "?"],
        ["1,200.5", "1 300"],
        ["12%", "3 %"],
        ["$3", "-4,5 €"],
        ["1", "2", "oops"],
        [f"{weight} kg" for weight in range(50)],
        ["2020-01-31", "2020-02-01T10:30:00"],
        ["31/01/2020", "1.2.2020", "N/A"],
        ["31 Jan 2020", "Feb 1, 2020"],
    ],
)
def test_numbers_and_dates_as_text_raise_unless_categorical(make_frame, values):
    with pytest.raises(ValueError, match=r"'price'.* as text.*categorical dtype"):
        read_training(make_frame({"price": values}))
    schema, _ = read_training(pd.DataFrame({"price": pd.Categorical(values)}))
    assert len(schema.levels[0]) == len(values)


@pytest.mark.parametrize(("fitted", "queried"), [([1.5], ["1,5"]), (["a"], [1.5])])
def test_a_changed_type_raises(make_frame, fitted, queried):
    schema, _ = read_training(make_frame({"c": fitted}))
    with pytest.raises(ValueError, match=r"'c' of X held .* in fit"):
        encode_queries(make_frame({"c": queried}), schema)
    assert_array_equal(encode_queries(make_frame({"c": [None]}), schema), [[nan]])


def test_an_empty_column_accepts_text_at_prediction(make_frame):
    schema, _ = read_training(make_frame({"c": [nan, nan]}))
    assert_array_equal(encode_queries(make_frame({"c": ["a"]}), schema), [[nan]])


def test_dates_and_colliding_integers_raise(make_frame):
    with pytest.raises(TypeError, match="'c' of X holds dates"):
        read_training(make_frame({"c": [datetime.datetime(2020, 1, 1)]}))
    with pytest.raises(ValueError, match=r"'c' of X holds integers beyond 2\*\*53"):
        read_training(make_frame({"c": [2**60, 2**60 + 1]}))


@pytest.mark.parametrize(
    ("names", "message"), [("ba", "same order"), ("a", "missing:\n- b"), ("abc", "time:\n- c")]
)
def test_mismatched_columns_raise(make_frame, names, message):
    with pytest.raises(ValueError, match=message):
        encode_queries(make_frame({name: [1.0] for name in names}), Schema(2, ("a", "b")))


def test_unnamed_columns():
    X = pd.DataFrame(np.eye(2))
    schema, _ = read_training(X)
    assert schema.feature_names == ("x0", "x1")
    with pytest.raises(ValueError, match="same order"):
        encode_queries(X[[1, 0]], schema)
    with pytest.raises(ValueError, match="X has 3 features, but Forest is expecting 2"):
        encode_queries(np.eye(3), schema)
    with pytest.warns(UserWarning, match="by position"):
        encode_queries(np.eye(2), Schema(2, ("a", "b")))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones(3), "Reshape your data"),
        (np.ones((3, 0)), r"0 feature\(s\)"),
        (np.ones((0, 3)), r"0 sample\(s\)"),
        ([[1j]], "Complex data not supported: X has dtype complex128"),
        ([[1], [1, 2]], "same length"),
        ([[{}]], "argument must be a string or a number"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "2 columns named 'a'"),
        (pd.DataFrame({"c": pd.Categorical([1, "1"])}), "both the number 1"),
        (pd.DataFrame({"a;b": ["1;x", "2;y"]}), "separator ';'"),
        (pl.LazyFrame({"a": [1]}), "got a lazy LazyFrame"),
        (np.broadcast_to(0.0, (2**31, 1)), "rows, but weald takes at most"),
    ],
)
def test_invalid_tables_raise(X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read_training(X)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i1", "u8", "?", ">f8", "f2"])
def test_supported_memory_layouts_are_not_copied(dtype):
    X = np.asfortranarray(np.eye(6), dtype=dtype)[::-2, ::2]
    X.flags.writeable = False
    schema, columns = read_training(X)
    assert (columns is X) == (dtype not in (">f8", "f2"))
    assert_array_equal(encode_queries(X, schema), X)


def test_sparse_input_is_made_canonical_in_a_copy():
    X = sparse.csr_matrix(([1.0, 2.0, 3.0], [1, 0, 1], [0, 3]), shape=(1, 2))
    schema, columns = read_training(X)
    queries = read_queries(X, schema, "Forest")
    assert (columns.format, queries.format) == ("csr", "csr")
    assert columns.data.tolist() == queries.data.tolist() == [2, 4]
    assert X.indices.tolist() == [1, 0, 1]


@pytest.mark.parametrize("convert", [np.array, sparse.csc_array, lambda X: list(X.T)])
def test_column_operations(convert):
    X = np.arange(12.0).reshape(4, 3)
    columns = convert(X)
    assert table.count_rows(columns) == 4
    for rows in slice(1, 3), np.array([3, 0]), X[:, 0] > 4:
        assert_array_equal(to_dense(table.take_rows(columns, rows)), X[rows])
    assert_array_equal(to_dense(table.take_columns(columns, [2, 0])), X[:, [2, 0]])
    assert_array_equal(to_dense(table.append_column(columns, X[:, 0])), X[:, [0, 1, 2, 0]])
    assert read_training(EncodedTable(Schema(3), columns))[1] is columns


def test_schema_round_trip():
    levels = {0: (False, True), 2: (0.1, 2**70, "x")}
    X = pd.DataFrame({"a": pd.Categorical([False, True, True]), "b": nan, "c": levels[2]})
    forest = weald.RandomForestRegressor(1).fit(X.astype({"c": "category"}), [0, 1, 2])
    restored = pickle.loads(pickle.dumps(forest)).get_fitted_forest().schema
    assert repr(restored) == repr(Schema(3, ("a", "b", "c"), levels, frozenset({1})))


def test_text_levels_of_a_native_model_match_numbers_and_keep_spaces():
    assert_array_equal(encode_queries([[" a"], [7]], Schema(1, None, {0: ("7", " a")})), [[1], [0]])


def test_a_numpy_row_is_not_copied():
    row = np.ones((1, 3))
    assert read_queries(row, Schema(3), "Forest") is row


def test_open_ended_intervals_are_categories():
    schema, _ = read_training(pd.DataFrame({"size": ["<=20", "20-50", ">50"]}))
    assert len(schema.levels[0]) == 3
