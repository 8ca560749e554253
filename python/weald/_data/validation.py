"""Validation of the arguments other than X: responses, labels, weights and probabilities."""

import reprlib
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from weald import _core
from weald._data.limits import check_limit
from weald._data.names import get_column_labels, get_feature_names, validate_utf8
from weald._data.sources import (
    Column,
    Factor,
    as_array,
    as_factor,
    as_frame,
    as_series,
    get_frame_series,
    is_number,
    read_column,
    to_core_numbers,
)
from weald._data.type_checks import warn_if_total_row
from weald._utils.warnings import warn

# The arguments whose column names a model stores.
_NAMED_ARGUMENTS = ("y", "treatment")


def check_response(y: Any, row_count: int, name: str = "y") -> np.ndarray:
    """Return a private, finite, C-ordered float64 copy of a 1-D or 2-D response."""
    columns, is_1d = read_argument_columns(y, row_count, name)
    result = np.stack([_to_numbers(column, name) for column in columns], axis=1, dtype=np.float64)
    finite = np.isfinite(result)
    if not finite.all():
        row, output = np.argwhere(~finite)[0]
        value = "NaN (a missing value)" if np.isnan(result[row, output]) else "infinity"
        location = f"row {row}" if is_1d else f"row {row}, column {output}"
        raise ValueError(f"{name} contains {value} in {location}. Drop or correct such rows.")
    if name == "y":
        warn_if_total_row(result)
    return result[:, 0] if is_1d else np.ascontiguousarray(result)


def get_response_names(y: Any) -> list[str] | None:
    """Return the column names of a frame or the name of a series, if it has any."""
    if (frame := as_frame(y)) is not None:
        names = get_feature_names(get_column_labels(frame))
        return list(names) if names else None
    name = getattr(as_series(y), "name", None)
    return [name] if isinstance(name, str) and name else None


def check_vector(values: Any, row_count: int, name: str) -> np.ndarray:
    """Return a private, finite float64 copy of one number per row."""
    result = check_response(values, row_count, name)
    if result.ndim == 1:
        return result
    require_one_column(result.shape[1], name)
    if name == "y":
        warn_if_column_vector(result, 1)
    return result[:, 0]


def warn_if_column_vector(y: Any, output_count: int) -> None:
    """Warn, with scikit-learn's message, that a y of one column counts as 1-D."""
    if output_count == 1 and len(y.shape if hasattr(y, "shape") else np.asarray(y).shape) == 2:
        message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
        warn(message, DataConversionWarning)


def check_sample_weight(sample_weight: Any, row_count: int) -> np.ndarray | None:
    """Return finite, non-negative weights that are not all zero, or None if none were given."""
    if sample_weight is None:
        return None
    values = np.full(row_count, sample_weight) if is_number(sample_weight) else sample_weight
    weights = check_vector(values, row_count, "sample_weight")
    _validate_rows(weights < 0, weights, "sample_weight must not be negative")
    if not weights.any():
        raise ValueError("sample_weight is zero in every row. Give some row a positive weight.")
    return weights


def check_flags(values: Any, row_count: int, name: str) -> np.ndarray:
    """Return booleans from one 0, 1, False or True per row."""
    numbers = check_vector(values, row_count, name)
    _validate_rows((numbers != 0) & (numbers != 1), numbers, f"{name} must be 0 or 1, or boolean")
    return numbers == 1


def check_survival(y: Any, event: Any, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return times and event flags, given separately or as scikit-survival's structured array."""
    fields = y.dtype.names if isinstance(y, np.ndarray) else None
    if fields:
        flags = [name for name in fields if y.dtype[name].kind == "b"]
        if len(fields) != 2 or len(flags) != 1:
            raise ValueError(
                "A structured y must have one boolean field for the event and one numeric field "
                f"for the time, got {y.dtype}."
            )
        if event is not None:
            raise ValueError(f"y holds the event in its field {flags[0]!r}, so leave event out.")
        y, event = y[fields[fields[0] == flags[0]]], y[flags[0]]
    elif event is None and y is not None:
        raise ValueError(
            "event is required: pass 1 where y is the time of the event and 0 where it is "
            "censored, or give y as a structured array of both."
        )
    time = check_vector(y, row_count, "y")
    _validate_rows(time < 0, time, "y must be a time that is not negative")
    return time, check_flags(event, row_count, "event")


def check_clusters(labels: Any, row_count: int) -> np.ndarray | None:
    """Return uint32 codes in order of first appearance, or None if no labels were given."""
    if labels is None:
        return None
    if isinstance(labels, list | tuple):  # A label may itself be a tuple.
        labels = np.fromiter(labels, dtype=object)
    columns, _ = read_argument_columns(labels, row_count, "clusters")
    require_one_column(len(columns), "clusters")
    codes = _to_complete_factor(columns[0], "clusters").codes
    _, first_rows = np.unique(codes, return_index=True)
    return first_rows.argsort().argsort().astype(np.uint32)[codes]


def check_labels(y: Any, row_count: int, name: str = "y") -> tuple[list[np.ndarray], np.ndarray]:
    """Return each output's sorted classes, and int32 codes of shape (rows, outputs)."""
    columns, _ = read_argument_columns(y, row_count, name)
    is_unicode = y.dtype.kind == "U" if isinstance(y, np.ndarray) else isinstance(y, list | tuple)
    all_classes = []
    codes = np.empty((row_count, len(columns)), dtype=np.int32)
    for output, column in enumerate(columns):
        factor = _to_complete_factor(column, name)
        if all(isinstance(value, str) for value in factor.values):
            for label in factor.values:
                validate_utf8(label, f"Each label in {name}")
            classes = np.array(factor.values, dtype=str if is_unicode else object)
        else:
            classes = _get_numeric_classes(factor, getattr(column, "dtype", None), name)
        check_limit(len(classes), _core.MAX_CLASSES, name, "classes")
        classes, ranks = np.unique(classes, return_inverse=True)
        all_classes.append(classes)
        codes[:, output] = ranks[factor.codes]
    return all_classes, codes


def check_level(level: Any, name: str = "level") -> float:
    """Return a confidence level, which lies strictly between 0 and 1."""
    if not is_number(level) or not 0 < float(level) < 1:
        raise ValueError(f"{name} must be a number between 0 and 1, such as 0.95, got {level!r}.")
    return float(level)


def check_probabilities(q: Any, name: str = "q") -> np.ndarray:
    """Return a float64 copy of one probability (0-D) or of a list of them (1-D)."""
    array = as_array(q, name)
    if array.dtype.kind not in "iuf" or array.ndim > 1 or not array.size:
        raise ValueError(f"{name} must be a probability or a non-empty list of them, got {q!r}.")
    outside = array[~((array >= 0) & (array <= 1))]
    if outside.size:
        raise ValueError(f"{name} must lie between 0 and 1, got {outside[0]}.")
    return array.astype(np.float64)


def check_bounds(values: Any, name: str) -> np.ndarray:
    """Return a float64 copy of thresholds of any shape, which may be infinite."""
    array = as_array(values, name)
    if array.dtype.kind not in "biuf" or np.isnan(array).any():
        raise ValueError(f"{name} must hold numbers and no NaN, got {reprlib.repr(values)}.")
    return array.astype(np.float64)


def check_grid(values: Any, name: str) -> np.ndarray:
    """Return a float64 copy of one threshold (0-D) or of a list of them (1-D)."""
    grid = check_bounds(values, name)
    if grid.ndim > 1:
        raise ValueError(f"{name} must be a number or a list of them, got shape {grid.shape}.")
    return grid


def require_one_column(count: int, name: str) -> None:
    """Raise unless the argument `name` has one column."""
    if count != 1:
        raise ValueError(f"{name} should be a 1d array, got {count} columns.")


def read_argument_columns(data: Any, row_count: int, name: str) -> tuple[list[Column], bool]:
    """Return the columns of an argument with one entry per row, and whether it was 1-D."""
    if data is None:
        raise ValueError(f"This call requires {name} to be passed, but the target {name} is None.")
    if sparse.issparse(data):
        raise ValueError(f"{name} must be dense, got {type(data).__name__}. Call toarray().")
    frame = as_frame(data)
    source = as_series(data) if frame is None else frame
    if source is None:
        source = as_array(data, name)
    shape = source.shape
    if len(shape) not in (1, 2) or shape[1:] == (0,):
        raise ValueError(f"{name} must have one entry or one row per row of X, got shape {shape}.")
    if shape[0] != row_count:
        raise ValueError(
            f"Found inconsistent numbers of samples: {name} has {shape[0]} rows, X has {row_count}."
        )
    if name in _NAMED_ARGUMENTS:
        for text in get_response_names(data) or ():
            validate_utf8(text, f"Each column name of {name}")
    if len(shape) == 1:
        return [read_column(source, name)], True
    check_limit(shape[1], _core.MAX_OUTPUTS, name, "columns")
    sources = source.T if frame is None else get_frame_series(frame)
    return [read_column(column, name) for column in sources], False


def _to_numbers(column: Column, name: str) -> np.ndarray:
    if not isinstance(column, Factor):
        return to_core_numbers(column)
    non_numeric = [index for index, value in enumerate(column.values) if not is_number(value)]
    if non_numeric:
        row = column.find_first_row(non_numeric)
        raise ValueError(
            f"{name} must hold numbers, but row {row} holds {column.values[column.codes[row]]!r}. "
            "Convert it to numbers."
        )
    return column.expand_values(column.values, np.nan, np.float64)


def _to_complete_factor(column: Column, name: str) -> Factor:
    factor = as_factor(column)
    blank = [isinstance(value, str) and not value.strip() for value in factor.values]
    missing = factor.expand_values(blank, True, bool)
    if missing.any():
        raise ValueError(
            f"{name} contains NaN (a missing label) in row {missing.argmax()}. "
            "Drop or correct such rows."
        )
    return factor


def _get_numeric_classes(factor: Factor, dtype: Any, name: str) -> np.ndarray:
    if not all(map(is_number, factor.values)):
        types = ", ".join(sorted({type(value).__name__ for value in factor.values}))
        raise ValueError(
            f"Unknown label type: {name} holds {types}. Use only text or only integers."
        )
    classes = np.array(factor.values, dtype=dtype)
    numbers = classes.astype(np.float64)[factor.codes]
    _validate_rows(np.isinf(numbers), numbers, f"{name} must not contain infinity")
    constraint = f"Unknown label type: continuous. A classifier needs classes in {name}"
    _validate_rows(numbers != np.floor(numbers), numbers, constraint)
    return classes


def _validate_rows(is_invalid: np.ndarray, values: np.ndarray, constraint: str) -> None:
    if is_invalid.any():
        row = is_invalid.argmax()
        raise ValueError(f"{constraint}, but row {row} holds {values[row]}.")
