"""Detection of misread files, each of which would otherwise give a wrong result and no error."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from weald._utils.warnings import warn

# Spreadsheet errors, such as #N/A and #DIV/0!, start with a hash.
_MISSING = re.compile(r"na|n/a|n\.a\.|nan|null|none|nil|missing|unknown|<na>|#.*|[-–—?.*]*", re.I)
_SIGNS = r"[-+−–<>≤≥~=(\"'\s$€£¥₹₩₽]*+"
_DIGITS = r"[.,]?\d[\d.,'’_\s]*+(?:e[-+]?\d+)?"
_CURRENCY = r"(?:usd|eur|gbp|chf|us\$|r\$|kr|zł)?"
_NUMBER = re.compile(
    rf"{_CURRENCY}{_SIGNS}(?:{_DIGITS}|inf|infinity)[-%‰)\"'\s$€£¥₹₩₽]*+{_CURRENCY}", re.I
)
_MEASUREMENT = re.compile(rf"{_SIGNS}{_DIGITS}\s?((?:[^\W\d]|[°/]){{1,8}})", re.I)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d{4}|\d\d)"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:[T ,]+\d\d?:\d\d.*)?"
    r"|\d\d?:\d\d:\d\d(?:\.\d+)?",
    re.I,
)
_MAX_SAMPLED_LEVELS = 1000
# A few values with a unit, such as "36 months" and "60 months", are categories.
_MAX_LEVELS_WITH_UNITS = 32
_MIN_SUMMED_ROWS = 10

DATE_HINT = "Convert it to numbers, such as days since a start date, or drop it."
NUMBER_HINT = (
    "Convert it to numbers, for example by reading the file with the right header row, decimal "
    "mark, thousands separator and missing-value markers, and without spaces or units."
)
CATEGORY_HINT = "If these are distinct categories, give the column a categorical dtype."


def validate_text_levels(levels: Sequence[object], name: str) -> None:
    """Raise if most of a text column's sorted `levels` are numbers or dates."""
    sample = levels[:: 1 + len(levels) // _MAX_SAMPLED_LEVELS]
    texts = [text for text in map(str, sample) if not _MISSING.fullmatch(text)]
    dates = list(filter(_DATE.fullmatch, texts))
    if 2 * len(dates) > len(texts):
        raise ValueError(
            f"{name} holds dates or times as text, such as {dates[0]!r}. "
            f"{DATE_HINT} {CATEGORY_HINT}"
        )
    numbers = list(filter(_NUMBER.fullmatch, texts))
    if len(texts) > _MAX_LEVELS_WITH_UNITS:
        measurements = list(filter(None, map(_MEASUREMENT.fullmatch, texts)))
        if len({match[1] for match in measurements}) <= 3:
            numbers += [match[0] for match in measurements]
    elif all(number[0] in "<>≤≥" for number in numbers):
        return  # Open-ended intervals, as in "<=20", "20-50", ">50".
    if 2 * len(numbers) > len(texts):
        example = next((level for level in levels if not is_float_literal(level)), numbers[0])
        raise ValueError(
            f"{name} holds numbers stored as text, with values such as {example!r}. "
            f"{NUMBER_HINT} {CATEGORY_HINT}"
        )


def validate_single_column(header: str, levels: Sequence[object]) -> None:
    """Raise if a table's only column holds unsplit lines of a file."""
    for separator in ";\t|,":
        if separator in header and 2 * sum(separator in str(v) for v in levels) > len(levels):
            raise ValueError(
                f"X has one column, {header!r}, whose values look like unsplit lines of a file. "
                f"Read the file with the separator {separator!r}, or rename the column."
            )


def warn_if_total_row(y: np.ndarray) -> None:
    """Warn if the last row of the response matrix `y` is the sum of the other rows."""
    others, last = y[:-1, 0], y[-1:, 0]
    is_outlier = len(others) >= _MIN_SUMMED_ROWS and abs(last[0]) / 2 > np.abs(others).max()
    if is_outlier and abs((others / last).sum() - 1) < 1e-6:
        warn(f"The last row of y, {last[0]:g}, is the sum of the others. Drop it if it is a total.")


def warn_if_near_duplicate(
    texts: Iterable[str], known: Mapping[str, str], name: str, consequence: str
) -> None:
    """Warn if a text is another spelling of a level. `known` maps normalized texts to levels.

    The two are never merged, since case may matter, as in the genotypes "Aa" and "aa".
    """
    for text in texts:
        if (level := known.get(normalize_text(text), text)) != text:
            warn(f"{name} holds {text!r}, another spelling of the level {level!r}. {consequence}")
            return


def normalize_text(text: str) -> str:
    """Remove case, character width, whitespace, unprintable characters and a trailing period."""
    characters = filter(str.isprintable, unicodedata.normalize("NFKC", text).casefold())
    return "".join(characters).replace(" ", "").removesuffix(".")


def is_float_literal(value: object) -> bool:
    """Return whether `float` parses `value`. A cell that fails makes a CSV reader return text."""
    try:
        float(str(value))
    except ValueError:
        return False
    return True
