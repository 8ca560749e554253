"""Conversion of NumPy, pandas, Polars and Arrow columns to numeric arrays or factors."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow, is_pandas_dataframe, is_pandas_series

# narwhals is slow to reject these types.
_ARRAY_LIKE_TYPES = (np.ndarray, list, tuple)


@dataclass(frozen=True)
class Factor:
    """A column as the distinct values that occur in it and each row's index, -1 if missing."""

    values: list[Any]
    codes: np.ndarray
    declared: bool = False  # The user gave it a categorical dtype.
    order: list[Any] | None = None  # All levels of an ordered training column, used or not.

    def expand_values(self, per_value: Any, missing: Any, dtype: Any) -> np.ndarray:
        """Return each row's entry of `per_value`."""
        return np.array([*per_value, missing], dtype=dtype)[self.codes]

    def find_first_row(self, value_indices: Any) -> int:
        """Return the first row that holds one of the given values."""
        return int(np.isin(self.codes, value_indices).argmax())


# An array holds numbers. It is masked where values are missing, so that integers stay exact.
type Column = np.ndarray | Factor


def as_frame(data: Any) -> Any:
    """Return `data` as a pandas or narwhals frame, or None if it is not a frame."""
    if is_pandas_dataframe(data):
        return data
    if isinstance(data, _ARRAY_LIKE_TYPES) or is_pandas_series(data):
        return None
    if (pa := get_pyarrow()) and isinstance(data, pa.RecordBatch):  # Unsupported by narwhals.
        data = pa.Table.from_batches([data])
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(
            f"A table must be an eager frame, got a lazy {type(data).__name__}. "
            "Call its collect() or compute() first."
        )
    return frame if isinstance(frame, nw.DataFrame) else None


def as_series(data: Any) -> Any:
    """Return `data` as a pandas or narwhals series, or None if it is not a series."""
    if is_pandas_series(data):
        return data
    if isinstance(data, _ARRAY_LIKE_TYPES):
        return None
    if (pa := get_pyarrow()) and isinstance(data, pa.Array):  # Unsupported by narwhals.
        data = pa.chunked_array([data])
    series = nw.from_native(data, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def as_array(data: Any, name: str) -> np.ndarray:
    """Return `data` as an array, without turning the numbers of a nested list into text."""
    if isinstance(data, np.ma.MaskedArray):
        return data
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"The rows of {name} must all have the same length: {error}") from error
    if array.dtype.kind in "US" and isinstance(data, list | tuple):
        return np.array(data, dtype=object)
    return array


def get_frame_series(frame: Any) -> list[Any]:
    """Return the series of a frame from `as_frame`."""
    if isinstance(frame, nw.DataFrame):
        return list(frame.iter_columns())
    return [series for _, series in frame.items()]


def read_column(source: Any, name: str) -> Column:
    """Read a 1-D array, or a series from `as_series` or `get_frame_series`."""
    if isinstance(source, np.ndarray):
        return _read_array(source, name)
    if isinstance(source, nw.Series):
        return _read_narwhals(source, name)
    return _read_pandas(source, name)


def is_number(value: Any) -> bool:
    """Return whether a single value is a real number or a boolean."""
    types = int | float | np.integer | np.floating | np.bool_ | Decimal
    return isinstance(value, types) and not isinstance(value, np.timedelta64)


def to_core_numbers(array: np.ndarray) -> np.ndarray:
    """Return numbers in a form that the core reads, copying only if they are not in one."""
    if isinstance(array, np.ma.MaskedArray):
        if np.ma.is_masked(array):
            return np.ma.filled(array.astype(np.float64), np.nan)
        array = array.data
    dtype = array.dtype
    if dtype.char in "eg":  # Half and extended precision.
        return array.astype(np.float64)
    if dtype.isnative and array.flags.aligned:
        return array
    return array.astype(dtype.newbyteorder("="))


def as_factor(column: Column) -> Factor:
    """Return any column as a factor."""
    if isinstance(column, Factor):
        return column
    data = np.ma.getdata(column)
    present = ~np.ma.getmaskarray(column) & (data == data)
    distinct, inverse = np.unique(data[present], return_inverse=True)
    codes = np.full(len(data), -1, dtype=np.intp)
    codes[present] = inverse
    # tolist() would turn nanosecond times into integers.
    return Factor(list(distinct) if data.dtype.kind in "mM" else distinct.tolist(), codes)


def _read_array(array: np.ndarray, name: str) -> Column:
    kind = array.dtype.kind
    if kind in "biuf":
        return array
    if kind == "c":
        raise ValueError(f"Complex data not supported: {name} has dtype {array.dtype}.")
    if kind in "mM":
        return as_factor(array)
    return _read_objects(array.tolist(), name)


def _read_objects(items: list[Any], name: str) -> Column:
    if set(map(type, items)) <= {float, np.float64, type(None)}:
        return np.array(items, dtype=np.float64)
    try:
        codes_by_value = dict.fromkeys(items, -1)
    except TypeError as error:
        raise TypeError(
            f"Each cell of the argument must be a string or a number, but {name} holds "
            f"an unhashable value ({error})."
        ) from error
    pandas_na = getattr(get_pandas(), "NA", None)
    values = [v for v in codes_by_value if v is not None and v is not pandas_na and v == v]
    codes_by_value.update(zip(values, range(len(values)), strict=True))
    return Factor(values, np.fromiter(map(codes_by_value.__getitem__, items), np.intp, len(items)))


def _read_pandas(series: Any, name: str) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype | get_pandas().SparseDtype):
        return _read_array(series.to_numpy(), name)
    if dtype.kind in "biuf":
        data = series.to_numpy(dtype=dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return np.ma.MaskedArray(data, series.isna().to_numpy())
    if hasattr(dtype, "pyarrow_dtype"):
        return _read_narwhals(as_series(series.array.__arrow_array__()), name)
    codes, distinct = series.array.factorize()
    return Factor(distinct.tolist(), codes, declared=dtype.name == "category")


def _decode_dictionary(array: Any) -> Any:
    pa, value_type = get_pyarrow(), array.type.value_type
    # Arrow has no `take` for view types, which Polars exports.
    plain_types = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    value_type = plain_types.get(value_type, value_type)
    chunks = [chunk.dictionary.cast(value_type).take(chunk.indices) for chunk in array.chunks]
    return pa.chunked_array(chunks, value_type)


def _read_narwhals(series: nw.Series[Any], name: str) -> Column:
    dtype = series.dtype
    if dtype in (nw.Categorical, nw.Enum):
        if series.implementation.is_pyarrow():  # Only Arrow has levels that are not text.
            decoded = as_series(_decode_dictionary(series.to_native()))
        else:
            decoded = series.cast(nw.String)
        factor = as_factor(_read_narwhals(decoded, name))
        return Factor(factor.values, factor.codes, declared=True)
    if series.null_count() == len(series):
        return np.full(len(series), np.nan)
    if dtype == nw.String:
        if series.implementation.is_pyarrow():  # Arrow cannot filter its string views.
            series = as_series(series.to_native().cast("large_string"))
        values = series.drop_nulls().unique().to_list()
        codes = series.replace_strict(values, list(range(len(values))), return_dtype=nw.Int64)
        return Factor(values, codes.fill_null(-1).to_numpy())
    if dtype.is_float():
        return series.to_numpy()
    if dtype == nw.Boolean or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)):
        if not series.null_count():
            return series.to_numpy()
        data = series.fill_null(False if dtype == nw.Boolean else 0).to_numpy()
        return np.ma.MaskedArray(data, series.is_null().to_numpy())
    return _read_objects(series.to_list(), name)
