"""Comparison by value of the levels that a model stores as text: intervals, times and tuples.

Equal values can have different texts, such as "(0, 10]" and "(0.0, 10.0]". The key is parsed from
the text, because that is all that a model file holds.
"""

import re
from collections.abc import Hashable
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

_BRACKETED = re.compile(r"([\[(])(.*)([\])])")
_NUMBER = re.compile(r"-?(?:inf|\d+(?:\.\d+)?(?:e[-+]\d+)?)")
_DURATION = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):(\d\d):(\d\d(?:\.\d+)?)")
_FRACTION = re.compile(r"\.\d+")


def format_level(value: Any) -> str:
    """Return the text of a level that is neither a string nor a number."""
    if isinstance(value, tuple):  # NumPy scalars would print with their type names.
        return str(tuple(item.item() if isinstance(item, np.number) else item for item in value))
    if isinstance(value, np.timedelta64):  # Its own text depends on its unit.
        seconds, nanoseconds = divmod(int(value.astype("m8[ns]").astype(np.int64)), 10**9)
        return f"{timedelta(seconds=seconds)}.{nanoseconds:09d}".removesuffix(".000000000")
    return str(value)


def parse_level_key(text: str) -> Hashable:
    """Return a key that is equal for the texts of equal values."""
    if match := _BRACKETED.fullmatch(text):
        items = match[2].removesuffix(",").split(", ")
        return match[1], *map(_parse_scalar_key, items), match[3]
    return _parse_scalar_key(text)


def _parse_scalar_key(text: str) -> Hashable:
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    if match := _DURATION.fullmatch(text):
        days, hours, minutes, seconds = map(Decimal, match.groups("0"))
        return "duration", ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    try:
        timestamp = datetime.fromisoformat(text)
    except ValueError:
        return text
    # `datetime` truncates nanoseconds.
    fraction = _FRACTION.search(text)
    return timestamp, Decimal(fraction[0] if fraction else 0)
