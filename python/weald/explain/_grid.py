"""The columns of a dependence curve or surface, and the points at which it is evaluated."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from weald import _core
from weald._data.column_groups import resolve_column_groups
from weald._data.encoding import encode_query
from weald._data.schema import Schema, decode_levels
from weald._data.sources import as_array, read_column
from weald._data.sparse_table import canonicalize_sparse
from weald._data.table import Columns, count_rows, take_columns, take_rows, to_dense
from weald._plotting.dependence import GridAxis
from weald._utils.constraints import IntRange

#: The cells of a temporary table or result.
BATCH_VALUES = 2**22
MAX_CELLS = 100_000
# The default number of points, for one column and for each of two.
_POINT_COUNTS = {1: 30, 2: 15}
_RUG_SIZE = 200


@dataclass(frozen=True, eq=False)
class Feature:
    """One column of X, and its grid. Levels are codes."""

    column: int
    values: np.ndarray
    points: np.ndarray

    def describe_axis(self, schema: Schema) -> GridAxis:
        """Return the grid in the user's terms."""
        name = schema.feature_names[self.column]
        if self.column in schema.levels:
            return GridAxis(name, decode_levels(self.points, schema.levels[self.column]))
        finite = np.sort(self.values[np.isfinite(self.values)])
        return GridAxis(name, self.points, _select_evenly(finite, _RUG_SIZE, 0))


def read_features(
    schema: Schema, columns: Columns, features: Any, grid: Any, *, is_accumulated: bool
) -> list[Feature]:
    """Resolve the arguments `features` and `grid`.

    An accumulated curve spans the whole range of a column, and has no point for missing values.
    """
    is_single = isinstance(features, str) or not isinstance(features, Iterable)
    selected = [features] if is_single else list(features)
    groups = resolve_column_groups(schema, selected, "features")[1] if selected else []
    indices = [column for group in groups for column in group]
    if len(indices) not in (1, 2) or len(set(indices)) < len(indices):
        raise ValueError(f"features must be one column or two different ones, got {features!r}.")
    if not count_rows(columns):
        raise ValueError("X must have at least one row, got 0.")
    grids = [grid] * len(indices)
    if len(indices) == 2 and isinstance(grid, Iterable):
        grids = list(grid)
    if len(grids) != len(indices):
        raise ValueError(f"grid must have one entry for each of the 2 features, got {grid!r}.")
    result = []
    for column, entry in zip(indices, grids, strict=True):
        values = to_dense(take_columns(columns, [column]))[:, 0]
        entry = _POINT_COUNTS[len(indices)] if entry is None else entry
        if np.ndim(entry) == 0:
            IntRange(2, MAX_CELLS).check("grid", entry)
            points = _choose_points(schema, column, values, entry, is_accumulated)
        else:
            points = _encode_points(schema, column, entry)
        result.append(Feature(column, values, points))
    if (cell_count := np.prod([len(feature.points) for feature in result])) > MAX_CELLS:
        raise ValueError(f"grid has {cell_count:,} points, but the limit is {MAX_CELLS:,}.")
    return result


def count_row_cells(columns: Columns) -> int:
    """Return the mean number of cells that a row stores, and at least 1."""
    return len(columns) if isinstance(columns, list) else 1 + columns.size // columns.shape[0]


def make_modified_query(
    columns: Columns, rows: np.ndarray, features: Sequence[Feature], indices: Iterable[np.ndarray]
) -> _core.Query:
    """Return the query of `rows`, in which each feature takes its points at the `indices`."""
    table = take_rows(columns, rows)
    for feature, point_indices in zip(features, indices, strict=True):
        values = feature.points[point_indices]
        if isinstance(table, np.ndarray):
            table = table.astype(np.float64, copy=False)
            table[:, feature.column] = values
        elif isinstance(table, list):
            table[feature.column] = values
        else:
            parts = table[:, : feature.column], values[:, None], table[:, feature.column + 1 :]
            table = canonicalize_sparse(sparse.hstack(list(map(sparse.csr_array, parts)), "csr"))
    return _core.Query(table)


def _choose_points(
    schema: Schema, column: int, values: np.ndarray, count: int, is_accumulated: bool
) -> np.ndarray:
    finite = np.sort(values[np.isfinite(values)])
    points, frequencies = np.unique(finite, return_counts=True)
    if column in schema.unordered_columns:
        points = np.sort(points[np.argsort(-frequencies, kind="stable")[:count]])
    elif len(points) > count:
        margin = 0 if is_accumulated else 0.01
        quantiles = np.unique(_select_evenly(finite, count, margin))
        # A large tie would take most of the quantiles.
        points = quantiles if 2 * len(quantiles) > count else _select_evenly(points, count, margin)
    if not is_accumulated and np.isnan(values).any():
        points = np.append(points, np.nan)
    if not len(points):
        name = schema.feature_names[column]
        raise ValueError(f"The column {name!r} of X has no finite value or known level for a grid.")
    return points


def _select_evenly(values: np.ndarray, count: int, margin: float) -> np.ndarray:
    if len(values) <= count:
        return values
    return values[np.rint(np.linspace(margin, 1 - margin, count) * (len(values) - 1)).astype(int)]


def _encode_points(schema: Schema, column: int, entry: Any) -> np.ndarray:
    cells = as_array(entry, "grid")
    if cells.ndim != 1 or not len(cells):
        raise ValueError(f"grid must be a number of points or a list of them, got {entry!r}.")
    points = encode_query(read_column(cells, "grid"), "grid", schema, column).astype(np.float64)
    for cell in cells[np.isnan(points)].tolist():
        if cell is not None and cell == cell:
            name = schema.feature_names[column]
            raise ValueError(f"grid has {cell!r}, which is no level of the column {name!r}.")
    return points
