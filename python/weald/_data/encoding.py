"""Encoding of one column of X as the numbers or category codes that the core reads."""

import datetime
import reprlib
import unicodedata
from typing import Any

import numpy as np

from weald import _core
from weald._data import type_checks
from weald._data.level_keys import format_level, parse_level_key
from weald._data.limits import check_limit
from weald._data.names import validate_utf8
from weald._data.schema import Level, Schema
from weald._data.sources import Column, Factor, as_factor, is_number, to_core_numbers

_TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_MAX_EXACT_INTEGER = 2**53


def encode_training(column: Column, name: str) -> tuple[np.ndarray, tuple[Level, ...]]:
    """Return a training column's numbers or codes, and its levels (none for numbers)."""
    if not isinstance(column, Factor):
        if has_large_integers(column):
            _validate_integer_precision(as_factor(column).values, name)
        return to_core_numbers(column), ()
    values = [_normalize_level(value, name, column.declared) for value in column.values]
    order = [_normalize_level(value, name, declared=True) for value in column.order or ()]
    distinct = {*values, *order}
    texts = sorted(value for value in distinct if isinstance(value, str))
    numbers = sorted(value for value in distinct if isinstance(value, int | float))
    if not texts and not column.declared:
        _validate_integer_precision(numbers, name)
        return column.expand_values(values, np.nan, np.float64), ()
    levels: tuple[Level, ...] = (*numbers, *texts)
    if order:
        levels = tuple(level for level in dict.fromkeys(order) if level is not None)
    check_limit(len(levels), _core.MAX_LEVELS, name, "levels")
    if not column.declared:
        type_checks.validate_text_levels(levels, name)
        known = {type_checks.normalize_text(text): text for text in texts}
        if len(known) < len(texts):
            consequence = f"They count as two levels; use one spelling. {type_checks.CATEGORY_HINT}"
            type_checks.warn_if_near_duplicate(texts, known, name, consequence)
    for number in numbers:
        if str(number) in distinct:
            raise ValueError(
                f"{name} holds both the number {number} and the text '{number}'. "
                "Convert the column to one type."
            )
    codes_by_level = {level: code for code, level in enumerate(levels)}
    codes = [None if value is None else codes_by_level[value] for value in values]
    return _expand_codes(column, codes), levels


def encode_query(column: Column, name: str, schema: Schema, index: int) -> np.ndarray:
    """Return a query column as the training column at `index` was encoded."""
    if index in schema.levels:
        return _match_levels(as_factor(column), name, schema, index)
    if not isinstance(column, Factor):
        return to_core_numbers(column)
    if index in schema.empty_columns:
        return np.full(len(column.codes), np.nan)
    values = [_normalize_level(value, name, column.declared) for value in column.values]
    if text_codes := [code for code, value in enumerate(values) if isinstance(value, str)]:
        unparsable = [code for code in text_codes if not type_checks.is_float_literal(values[code])]
        row = column.find_first_row(unparsable or text_codes)
        raise ValueError(
            f"{name} held numbers in fit but now holds text, such as "
            f"{column.values[column.codes[row]]!r} in row {row}. {type_checks.NUMBER_HINT}"
        )
    return column.expand_values(values, np.nan, np.float64)


def has_large_integers(array: np.ndarray) -> bool:
    """Return whether `array` holds integers that float64 may not represent exactly."""
    if array.dtype.kind not in "iu" or array.itemsize < 8 or not array.size:
        return False
    data = np.ma.getdata(array)
    return max(int(data.max()), -int(data.min())) > _MAX_EXACT_INTEGER


def _validate_integer_precision(distinct: list[Any], name: str) -> None:
    rounded = np.array(distinct, dtype=np.float64)
    collisions = np.flatnonzero(rounded[1:] == rounded[:-1])
    if collisions.size:
        low, high = distinct[collisions[0] : collisions[0] + 2]
        raise ValueError(
            f"{name} holds integers beyond 2**53, such as {low} and {high}, that are equal as "
            "float64. Subtract an offset or, if they are labels, use a categorical dtype."
        )


def _normalize_level(value: Any, name: str, declared: bool) -> Level | None:
    """Return the canonical form of `value`, or None for blank text."""
    if isinstance(value, bytes) or (isinstance(value, str) and not value.isascii()):
        value = validate_utf8(value, f"{name}: each level")
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip()) or None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, _TIME_TYPES) and not declared:
        raise TypeError(
            f"{name} holds dates, times or durations, such as {value}. {type_checks.DATE_HINT}"
        )
    if is_number(value):
        return int(value) if float(value).is_integer() else float(value)
    if declared:  # The intervals of pandas.cut, periods and the like.
        return validate_utf8(format_level(value), f"{name}: each level")
    if isinstance(value, complex):
        raise ValueError(f"Complex data not supported: {name} holds {value}.")
    raise TypeError(
        f"Each cell of the argument must be a string or a number, but {name} holds a "
        f"{type(value).__name__}, {reprlib.repr(value)}. Convert the column or drop it."
    )


def _match_levels(column: Factor, name: str, schema: Schema, index: int) -> np.ndarray:
    levels, codes_by_level = schema.levels[index], schema.codes_by_text[index]
    codes: list[int | None] = []
    unseen = []
    for value in column.values:
        if isinstance(value, str) and value in codes_by_level:  # Native models keep spaces.
            codes.append(codes_by_level[value])
            continue
        code = _find_code_by_value(value, name, schema, index)
        if code is not None:
            codes.append(code)
            continue
        level = _normalize_level(value, name, column.declared)
        # Numbers sort before text, so the first and last unordered levels have every type.
        examples = levels if index in schema.ordered_columns else (levels[0], levels[-1])
        is_text = (isinstance(example, str) for example in examples)
        if level is not None and isinstance(level, str) not in is_text:
            raise ValueError(
                f"{name} held categories such as {levels[0]!r} in fit but now holds another "
                f"type, such as {value!r}. Give the column the type that it had in fit."
            )
        if isinstance(level, str):
            unseen.append(level)
        codes.append(None)
    if unseen:
        consequence = "It counts as missing; use the spelling of the training data."
        known = schema.levels_by_normalized_text[index]
        type_checks.warn_if_near_duplicate(unseen, known, name, consequence)
    return _expand_codes(column, codes)


def _find_code_by_value(value: Any, name: str, schema: Schema, index: int) -> int | None:
    level = _normalize_level(value, name, declared=True)
    if level is None:
        return None
    if (code := schema.codes_by_text[index].get(str(level))) is not None:
        return code
    if level in (0, 1) and level in schema.levels[index]:  # False and True equal 0 and 1.
        return schema.levels[index].index(level)
    if isinstance(level, str) and not isinstance(value, str | bytes):
        return schema.codes_by_key[index].get(parse_level_key(level))
    return None


def _expand_codes(column: Factor, codes: list[int | None]) -> np.ndarray:
    # float32 holds every code up to MAX_LEVELS exactly, and NumPy turns None into NaN.
    return column.expand_values(codes, np.nan, np.float32)
