"""The cells of the caller's own table: which are missing, and a copy with those replaced."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_polars, get_pyarrow

from weald._data.sources import Factor, as_array, as_frame, as_series, read_column


@dataclass(frozen=True)
class Replacement:
    """New values for some cells of one column."""

    #: The column's name in error messages.
    name: str
    rows: np.ndarray
    #: Floats for a numeric column, and otherwise objects.
    values: np.ndarray

    def get_values(self, is_integer: bool) -> np.ndarray:
        """Return the values, rounded if they are numbers for a column of an integer dtype."""
        return np.rint(self.values) if is_integer and self.values.dtype.kind == "f" else self.values

    def validate_levels(self, levels: Any) -> None:
        """Raise unless all values are among the `levels` of an ordered dtype."""
        if absent := set(self.values.tolist()) - set(levels):
            raise ValueError(
                f"{self.name} has an ordered dtype without the imputed level "
                f"{min(absent, key=str)!r}. Give the column the dtype that it had in fit."
            )


def find_missing_cells(source: Any, name: str) -> np.ndarray:
    """Return whether each cell is null, NaN or blank text. An unknown level is not missing."""
    column = read_column(source, name)
    if isinstance(column, Factor):
        is_blank = [isinstance(value, str | bytes) and not value.strip() for value in column.values]
        return column.expand_values(is_blank, True, bool)
    return np.ma.getmaskarray(column) | np.isnan(np.ma.getdata(column))


def read_level_values(source: Any, name: str, codes: np.ndarray, level_count: int) -> np.ndarray:
    """Return the caller's own object for each code, such as an interval or unstripped text."""
    column = read_column(source, name)
    if isinstance(column, Factor):
        cells = np.fromiter(column.values, object, len(column.values))[column.codes]
    else:
        cells = np.ma.getdata(column).astype(object)
    values, is_observed = np.full(level_count, None), ~np.isnan(codes)
    distinct, first_rows = np.unique(codes[is_observed], return_index=True)
    values[distinct.astype(np.intp)] = cells[is_observed][first_rows]
    return values


def replace_cells(X: Any, replacements: Mapping[int, Replacement]) -> Any:
    """Return a copy of X, of its type and with its dtypes, with the replacements by column."""
    frame = as_frame(X)
    if frame is None:
        return _replace_in_array(as_array(X, "X"), replacements)
    if not isinstance(frame, nw.DataFrame):
        frame = frame.copy()
        for index, replacement in replacements.items():
            frame.isetitem(index, _replace_in_pandas(frame.iloc[:, index], replacement))
        return frame
    if frame.implementation.is_pyarrow():
        columns = frame.to_native().columns
        for index, replacement in replacements.items():
            columns[index] = _replace_in_arrow(columns[index], replacement)
        pa = get_pyarrow()
        fields = [field.with_type(c.type) for field, c in zip(X.schema, columns, strict=True)]
        if isinstance(X, pa.RecordBatch):
            columns = [column.combine_chunks() for column in columns]
        return type(X).from_arrays(columns, schema=pa.schema(fields, X.schema.metadata))
    if not frame.implementation.is_polars():
        raise TypeError(f"X must be a pandas, Polars or Arrow table, got {type(X).__name__}.")
    return X.with_columns(
        _replace_in_polars(X.to_series(index), replacement)
        for index, replacement in replacements.items()
    )


def _can_hold(dtype_kind: str, values: np.ndarray) -> bool:
    """Return False for levels of text or booleans in a column that was read as numbers."""
    if values.dtype.kind == "f" or dtype_kind not in "iuf":
        return True
    return all(isinstance(value, int | float | np.number) for value in values)


def _replace_in_array(array: np.ndarray, replacements: Mapping[int, Replacement]) -> np.ndarray:
    kind, dtype = array.dtype.kind, array.dtype
    for replacement in replacements.values():
        if kind in "US":  # An imputed level may be longer than any text in these rows.
            dtype = np.promote_types(dtype, replacement.values.astype(kind).dtype)
        elif not _can_hold(kind, replacement.values):
            dtype = np.dtype(object)
    result = array.astype(dtype)
    if isinstance(result, np.ma.MaskedArray):
        result.soften_mask()
    for index, replacement in replacements.items():
        result[replacement.rows, index] = replacement.get_values(kind in "iub")
    return result


def _replace_in_pandas(series: Any, replacement: Replacement) -> Any:
    pd, dtype = get_pandas(), series.dtype
    if isinstance(dtype, pd.ArrowDtype):
        array = _replace_in_arrow(series.array.__arrow_array__(), replacement)
        return pd.arrays.ArrowExtensionArray(array)
    values = replacement.get_values(dtype.kind in "iub")
    if isinstance(dtype, pd.CategoricalDtype):
        if dtype.ordered:
            replacement.validate_levels(dtype.categories)
        levels = pd.Index(values, tupleize_cols=False).infer_objects()
        if len(added := levels[~levels.isin(dtype.categories)].unique()):
            series = series.cat.add_categories(added)
        codes = series.cat.codes.to_numpy(copy=True)
        codes[replacement.rows] = series.cat.categories.get_indexer(levels)
        return pd.Categorical.from_codes(codes, dtype=series.dtype)
    cells = series.to_numpy(dtype=object, copy=True)
    cells[replacement.rows] = values
    is_text_for_numbers = isinstance(dtype, pd.StringDtype) and values.dtype.kind == "f"
    # pandas reads a column of only missing cells as floats.
    is_empty = len(values) == len(series) and dtype.kind == "f"
    is_float_for_booleans = is_empty and isinstance(values[0], bool)
    keeps_dtype = _can_hold(dtype.kind, values) and not (
        is_text_for_numbers or is_float_for_booleans
    )
    return pd.Series(cells, series.index, dtype if keeps_dtype else None)


def _replace_in_polars(series: Any, replacement: Replacement) -> Any:
    pl, dtype = get_polars(), series.dtype
    if isinstance(dtype, pl.Enum):
        replacement.validate_levels(dtype.categories)
    values = pl.Series(replacement.get_values(dtype.is_integer()).tolist(), strict=False)
    if _needs_other_dtype(series, values):
        series = pl.Series(series.name, [None] * len(series), values.dtype)
    combined = pl.concat([series, values.cast(series.dtype)])
    return combined.gather(_make_indices(len(series), replacement.rows))


def _replace_in_arrow(column: Any, replacement: Replacement) -> Any:
    pa, dtype = get_pyarrow(), column.type
    if pa.types.is_dictionary(dtype):
        array = column.unify_dictionaries().combine_chunks()
        levels = array.dictionary.to_pylist()
        if dtype.ordered:
            replacement.validate_levels(levels)
        known = set(levels)
        levels += [value for value in dict.fromkeys(replacement.values) if value not in known]
        code_by_level = {level: code for code, level in enumerate(levels)}
        codes = array.indices.fill_null(0).to_numpy().astype(np.int64)
        codes[replacement.rows] = [code_by_level[value] for value in replacement.values]
        value_type = None if pa.types.is_null(dtype.value_type) else dtype.value_type
        parts = pa.array(codes, dtype.index_type), pa.array(levels, value_type)
        return pa.chunked_array([pa.DictionaryArray.from_arrays(*parts, ordered=dtype.ordered)])
    values = pa.array(replacement.get_values(pa.types.is_integer(dtype)).tolist())
    if _needs_other_dtype(column, values):
        column, dtype = pa.chunked_array([pa.nulls(len(column), values.type)]), values.type
    # Arrow has no `take` for view types, which Polars exports.
    plain_types = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    plain_type = plain_types.get(dtype, dtype)
    combined = pa.chunked_array([*column.cast(plain_type).chunks, values.cast(plain_type)])
    return combined.take(_make_indices(len(column), replacement.rows)).cast(dtype)


def _needs_other_dtype(column: Any, values: Any) -> bool:
    """Return whether a column has only missing cells, in a dtype that does not suit `values`."""
    dtype, value_dtype = as_series(column).dtype, as_series(values).dtype
    is_unsuitable = dtype == nw.Unknown or dtype.is_numeric() != value_dtype.is_numeric()
    return is_unsuitable and len(values) == len(column)


def _make_indices(row_count: int, rows: np.ndarray) -> np.ndarray:
    """Return each row's index into a column that is followed by the new values of `rows`."""
    indices = np.arange(row_count)
    indices[rows] = row_count + np.arange(len(rows))
    return indices
