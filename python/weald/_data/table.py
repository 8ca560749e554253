"""Encoding of X, from any table library, as the columns that the core reads."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from scipy import sparse

from weald import _core
from weald._data.categorical import read_training_column, resolve_categorical_mask
from weald._data.encoding import encode_query, encode_training, has_large_integers
from weald._data.limits import check_limit
from weald._data.names import (
    Names,
    format_column_name,
    get_column_labels,
    get_feature_names,
    validate_column_names,
    validate_query_names,
)
from weald._data.schema import Schema
from weald._data.sources import (
    Factor,
    as_array,
    as_frame,
    get_frame_series,
    read_column,
    to_core_numbers,
)
from weald._data.sparse_table import (
    canonicalize_sparse,
    iterate_sparse_columns,
    read_sparse_queries,
    read_sparse_training,
)
from weald._data.type_checks import validate_single_column

type Columns = np.ndarray | list[np.ndarray] | sparse.csc_array | sparse.csr_array

_CORE_DTYPES = frozenset(map(np.dtype, "dfbBhHiIlLqQ?"))
# Below this many rows, copying a pandas column is cheaper than making a Series of it.
_MAX_SHORT_FRAME_ROWS = 4096


@dataclass(frozen=True, eq=False)
class EncodedTable:
    """A table that is already encoded, so that several forests can share one encoding."""

    schema: Schema
    columns: Columns


def read_training(X: Any, categorical_features: Any = None) -> tuple[Schema, Columns]:
    """Return the schema and the encoded columns of a table. An `EncodedTable` keeps its own."""
    if isinstance(X, EncodedTable):
        return X.schema, X.columns
    table, labels = _unwrap_table(X)
    if _is_short_frame(table) and _has_one_dtype(table):
        table = table.to_numpy()
    _validate_training_shape(table)
    column_count, names = table.shape[1], get_feature_names(labels)
    validate_column_names(names)
    mask = resolve_categorical_mask(categorical_features, column_count, names)
    has_listed_columns = mask is not None and mask.any()
    if sparse.issparse(table):
        return read_sparse_training(table, [] if mask is None else np.flatnonzero(mask).tolist())
    if _is_numeric_matrix(table) and not has_listed_columns and not has_large_integers(table):
        matrix = to_core_numbers(table)
        empty = (int(j) for j in np.flatnonzero(np.isnan(matrix[0])) if _is_empty(matrix[:, j]))
        return Schema(column_count, names, {}, frozenset(empty)), matrix
    columns, levels, ordered = [], {}, set()
    for index, source, name in iterate_columns(table, names):
        column = read_training_column(source, name, None if mask is None else mask[index])
        values, column_levels = encode_training(column, name)
        columns.append(values)
        if column_levels:
            levels[index] = column_levels
            if isinstance(column, Factor) and column.order:
                ordered.add(index)
    if column_count == 1 and names and levels:
        validate_single_column(names[0], levels[0])
    empty = (index for index, values in enumerate(columns) if _is_empty(values))
    return Schema(column_count, names, levels, frozenset(empty), frozenset(ordered)), columns


def read_queries(X: Any, schema: Schema, estimator_name: str) -> Columns:
    """Encode query rows with the `schema` of the training table."""
    if (
        type(X) is np.ndarray
        and X.shape[1:] == (schema.column_count,)
        and X.dtype in _CORE_DTYPES
        and X.flags.aligned
        and schema.names is None
        and not schema.levels
    ):
        return X
    if isinstance(X, EncodedTable):
        _validate_column_count(X.schema.column_count, schema, estimator_name)
        return sparse.csr_array(X.columns) if sparse.issparse(X.columns) else X.columns
    table, labels = _unwrap_table(X)
    validate_query_names(labels, schema.names, estimator_name)
    _validate_column_count(table.shape[1], schema, estimator_name)
    if not schema.levels and _is_short_frame(table):
        # Reading the dtypes first would take ten times as long.
        matrix = table.to_numpy()
        table = matrix if _is_numeric_matrix(matrix) else table
    if sparse.issparse(table):
        return read_sparse_queries(table, schema)
    if _is_numeric_matrix(table) and not schema.levels:
        return to_core_numbers(table)
    return [
        encode_query(read_column(source, name), name, schema, index)
        for index, source, name in iterate_columns(table, schema.names)
    ]


def select_table_columns(X: Any, schema: Schema, indices: list[int], estimator_name: str) -> Any:
    """Return the given columns of a table that has those of `schema`, without encoding them."""
    table, labels = _unwrap_table(X)
    validate_query_names(labels, schema.names, estimator_name)
    _validate_column_count(table.shape[1], schema, estimator_name)
    if isinstance(table, nw.DataFrame):
        return table[:, indices].to_native()
    if sparse.issparse(table):
        return table.tocsc()[:, indices].asformat(table.format)
    return table[:, indices] if labels is None else table.take(indices, axis=1)


def iterate_columns(table: Any, names: Names | None) -> Iterator[tuple[int, Any, str]]:
    """Yield each column's index, its array or series, and its name in error messages."""
    sources: Iterable[Any]
    if sparse.issparse(table):
        sources = iterate_sparse_columns(table, range(table.shape[1]))
    else:
        sources = table.T if isinstance(table, np.ndarray) else get_frame_series(table)
    for index, source in enumerate(sources):
        yield index, source, format_column_name(names, index)


def count_rows(columns: Columns) -> int:
    """Return the number of rows."""
    return len(columns[0]) if isinstance(columns, list) else columns.shape[0]


def take_rows(columns: Columns, rows: Any) -> Columns:
    """Return the rows given by a slice, an index array or a boolean mask."""
    if isinstance(columns, list):
        return [column[rows] for column in columns]
    if isinstance(columns, np.ndarray):
        return columns[rows]
    return canonicalize_sparse(columns[rows, :])


def take_columns(columns: Columns, indices: Any) -> Columns:
    """Return the given columns; dense ones are not copied."""
    if isinstance(columns, list):
        return [columns[index] for index in indices]
    if isinstance(columns, np.ndarray):
        return [columns[:, index] for index in indices]
    return canonicalize_sparse(columns[:, list(indices)])


def iter_dense_columns(columns: Columns, indices: list[int]) -> Iterator[np.ndarray]:
    """Yield the given columns one at a time, so that a sparse table stays sparse."""
    selected = take_columns(columns, indices)
    if isinstance(selected, list):
        return iter(selected)
    return iterate_sparse_columns(selected, range(len(indices)))


def find_boolean_columns(X: Any, indices: Iterable[int]) -> set[int]:
    """Return those of `indices` whose columns hold booleans, which are encoded as 0 and 1."""
    table, _ = _unwrap_table(X)
    if sparse.issparse(table):
        return set(indices) if table.dtype.kind == "b" else set()
    sources = table.T if isinstance(table, np.ndarray) else get_frame_series(table)
    columns = {index: read_column(sources[index], "X") for index in indices}
    return {
        index
        for index, column in columns.items()
        if (
            all(isinstance(value, bool | np.bool_) for value in column.values)
            if isinstance(column, Factor)
            else column.dtype.kind == "b"
        )
    }


def append_column(columns: Columns, values: Any) -> Columns:
    """Return the columns with one more, of numbers, at the end; dense ones are not copied."""
    added = np.asarray(values, dtype=np.float64).reshape(count_rows(columns))
    if isinstance(columns, list):
        return [*columns, added]
    if isinstance(columns, np.ndarray):
        return [*columns.T, added]
    return canonicalize_sparse(sparse.hstack([columns, type(columns)(added[:, None])]))


def to_dense(columns: Columns) -> np.ndarray:
    """Return a float64 matrix, which is `columns` itself if it already is one."""
    if isinstance(columns, list):
        return np.stack(columns, axis=1, dtype=np.float64)
    if isinstance(columns, np.ndarray):
        return columns.astype(np.float64, copy=False)
    return columns.astype(np.float64, copy=False).toarray()


def _unwrap_table(X: Any) -> tuple[Any, Names | None]:
    """Return X as a frame, a 2-D array or a sparse matrix, and a frame's column labels."""
    frame = as_frame(X)
    if frame is not None:
        return frame, get_column_labels(frame)
    table = X if sparse.issparse(X) else as_array(X, "X")
    if table.ndim == 0:
        raise TypeError(f"X must be a 2-D array or a data frame, got {type(X).__name__}.")
    if table.ndim != 2:
        raise ValueError(
            f"X must be 2-D, got shape {table.shape}. Reshape your data to rows by columns: "
            "X.reshape(-1, 1) for a single column, X.reshape(1, -1) for a single row."
        )
    if table.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: X has dtype {table.dtype}.")
    return table, None


def _is_short_frame(table: Any) -> bool:
    is_pandas = not isinstance(table, nw.DataFrame) and is_pandas_dataframe(table)
    return is_pandas and len(table) <= _MAX_SHORT_FRAME_ROWS


def _has_one_dtype(frame: Any) -> bool:
    dtypes = set(frame.dtypes.tolist())
    return len(dtypes) == 1 and dtypes <= _CORE_DTYPES


def _is_numeric_matrix(table: Any) -> bool:
    return isinstance(table, np.ndarray) and table.dtype.kind in "biuf"


def _is_empty(values: np.ndarray) -> bool:
    return bool(np.isnan(values[0]) and np.isnan(values).all())


def _validate_training_shape(table: Any) -> None:
    shape = row_count, column_count = tuple(map(int, table.shape))
    for count, unit in (row_count, "sample(s)"), (column_count, "feature(s)"):
        if count == 0:
            raise ValueError(f"X has 0 {unit} (shape={shape}) while a minimum of 1 is required.")
    check_limit(row_count, _core.MAX_ROWS, "X", "rows")
    check_limit(column_count, _core.MAX_COLUMNS, "X", "columns")


def _validate_column_count(column_count: int, schema: Schema, estimator_name: str) -> None:
    if column_count != schema.column_count:
        raise ValueError(
            f"X has {column_count} features, but {estimator_name} is expecting "
            f"{schema.column_count} features as input."
        )
