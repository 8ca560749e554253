"""Which training columns are categorical, and the declared order of their levels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas

from weald._data.names import Names
from weald._data.sources import (
    Column,
    Factor,
    as_factor,
    as_frame,
    as_series,
    get_frame_series,
    is_number,
    read_column,
)
from weald._utils.constraints import NONE, Choice, ParameterError


def resolve_categorical_mask(
    categorical_features: Any, column_count: int, names: Names | None
) -> np.ndarray | None:
    """Return whether each column is categorical, or None if the dtypes decide."""
    if (Choice("from_dtype") | NONE).accepts(categorical_features):
        return None
    mask = np.zeros(column_count, dtype=bool)
    entries = np.asarray(categorical_features, dtype=object)
    kinds = {
        "U" if isinstance(entry, str) else np.dtype(type(entry)).kind for entry in entries.flat
    }
    if entries.ndim != 1 or not any(kinds <= set(allowed) for allowed in ("b", "iu", "U")):
        raise ParameterError(
            "categorical_features must be an array-like of bool, int or str, 'from_dtype' or None, "
            f"got {categorical_features!r}."
        )
    if kinds == {"b"}:
        if len(entries) != column_count:
            raise ParameterError(
                "categorical_features set as a boolean mask must have shape (n_features,), got: "
                f"{entries.shape} for n_features={column_count}."
            )
        return entries.astype(bool)
    for entry in entries:
        mask[_find_column(entry, column_count, names)] = True
    return mask


def read_training_column(source: Any, name: str, is_categorical: bool | None) -> Column:
    """Read a column with its declared order. `is_categorical` overrides its dtype unless None."""
    column = read_column(source, name)
    is_declared = isinstance(column, Factor) and column.declared
    if is_declared if is_categorical is None else is_categorical:
        return replace(as_factor(column), declared=True, order=_read_order(source, name))
    if is_categorical is None or not isinstance(column, Factor):
        return column
    for value in column.values:
        if not is_number(value) and not (isinstance(value, str) and not value.strip()):
            raise ValueError(
                f"{name} must hold numbers, as categorical_features does not list it, got "
                f"{value!r}. List the column, or pass categorical_features='from_dtype'."
            )
    return replace(column, declared=False)


def read_declared_orders(data: Any, name: str) -> list[list[Any] | None]:
    """Return the order, or None, of each column of a frame or a series. An array gives no entry."""
    if (frame := as_frame(data)) is not None:
        return [_read_order(series, name) for series in get_frame_series(frame)]
    if (pandas := get_pandas()) and isinstance(data, pandas.Categorical | pandas.CategoricalIndex):
        data = pandas.Series(data)
    series = as_series(data)
    return [] if series is None else [_read_order(series, name)]


def merge_orders(orders: Sequence[list[Any] | None], name: str) -> list[Any] | None:
    """Return the order of a column from those of its chunks, which may omit levels."""
    declared = [order for order in orders if order is not None]
    if not declared:
        return None
    if len(declared) < len(orders):
        raise ValueError(
            f"{name} is ordered in only {len(declared)} of {len(orders)} chunks. "
            "Give all chunks one dtype."
        )
    longest = max(declared, key=len)
    for order in declared:
        remaining = iter(longest)
        if not all(level in remaining for level in order):
            raise ValueError(
                f"{name} is ordered, but its chunks declare different levels or orders: {longest} "
                f"and {order}. Give all chunks one dtype that lists every level."
            )
    return longest


def _find_column(entry: Any, column_count: int, names: Names | None) -> int:
    if not isinstance(entry, str):
        if not 0 <= entry < column_count:
            raise ParameterError(
                "categorical_features set as integer indices must be in [0, n_features - 1], got "
                f"{entry} for n_features={column_count}."
            )
        return int(entry)
    if names is None:
        raise ParameterError(
            "categorical_features should be passed as an array of integers or as a boolean mask "
            f"when the model is fitted on data without feature names, got {entry!r}."
        )
    if entry not in names:
        raise ParameterError(
            f"categorical_features has an item value {entry!r} which is not a valid feature name "
            "of the training data."
        )
    return names.index(entry)


def _read_order(source: Any, name: str) -> list[Any] | None:
    """Return all levels of an ordered dtype, or None for any other dtype."""
    if isinstance(source, np.ndarray):
        return None
    dtype = source.dtype
    if isinstance(source, nw.Series):
        if source.implementation.is_pyarrow():
            return _read_arrow_order(source.to_native(), name)
        return list(dtype.categories) if isinstance(dtype, nw.Enum) else None
    if hasattr(dtype, "pyarrow_dtype"):
        return _read_arrow_order(source.array.__arrow_array__(), name)
    is_ordered = isinstance(dtype, get_pandas().CategoricalDtype) and dtype.ordered
    return dtype.categories.tolist() if is_ordered else None


def _read_arrow_order(array: Any, name: str) -> list[Any] | None:
    if not getattr(array.type, "ordered", False):
        return None
    dictionaries = (chunk.dictionary.to_pylist() for chunk in array.chunks)
    return merge_orders([[v for v in levels if v is not None] for levels in dictionaries], name)
