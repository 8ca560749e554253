"""Summaries of the columns, which show no single row's value and no identifier."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from weald._data.schema import Level, Schema
from weald._data.table import Columns, iter_dense_columns
from weald._utils.formatting import format_number, format_percent, shorten_texts
from weald.reporting.page import Page

#: No statistic in the report describes fewer rows.
MIN_GROUP_ROWS = 10
MAX_NAME_LENGTH = 80
# A level below this fraction of the rows may be a person with many rows.
_MIN_LEVEL_FRACTION = 0.02
_MAX_COLUMNS = 40
_MAX_LEVELS = 3


def find_public_levels(codes: np.ndarray) -> np.ndarray:
    """Return the codes that are frequent enough to be named, by descending frequency."""
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp))
    order = np.argsort(-counts, kind="stable")
    return order[counts[order] >= max(MIN_GROUP_ROWS, _MIN_LEVEL_FRACTION * len(codes))]


def add_column_table(
    page: Page,
    schema: Schema,
    columns: Columns,
    rows: np.ndarray,
    order: np.ndarray,
    booleans: set[int],
) -> None:
    """Summarize the first columns of `order` over `rows`."""
    indices = select_listed_columns(order)
    cells = []
    for index, column in zip(indices, iter_dense_columns(columns, indices), strict=True):
        values = column[rows].astype(np.float64)
        kind, levels = "number", schema.levels.get(index)
        if levels:
            noun = "ordered levels" if index in schema.ordered_columns else "levels"
            kind = f"{len(levels):,}\N{NO-BREAK SPACE}{noun}"
        elif index in booleans:
            kind = "boolean"
        summary = _summarize_levels(values, levels) if levels else summarize_numbers(values, kind)
        is_missing = np.isnan(values)
        cells.append(
            (kind, format_percent(is_missing.mean()) if is_missing.any() else "0", summary)
        )
    names = shorten_names(schema.feature_names[index] for index in indices)
    caption = "Numbers are summarized by their median and the range of the middle 80% of the rows."
    if len(indices) < len(order):
        caption += f" These are the {len(indices)} most important of {len(order):,} columns."
    table = zip(
        ("column", "type", "missing", "values"), (names, *zip(*cells, strict=True)), strict=True
    )
    page.add_table(list(table), {0, 1, 3}, caption)


def select_listed_columns(order: np.ndarray) -> list[int]:
    """Return the columns of the table, in the order of X."""
    return sorted(order[:_MAX_COLUMNS].tolist())


def shorten_names(names: Iterable[object]) -> list[str]:
    """Return a user's names as they stand in tables and sentences."""
    return shorten_texts(names, MAX_NAME_LENGTH)


def summarize_numbers(values: np.ndarray, kind: str = "number") -> str:
    """Return rounded quantiles. The extremes would be the values of single rows."""
    values = values[np.isfinite(values)]
    if len(values) < 2 * MIN_GROUP_ROWS:
        return f"fewer than {2 * MIN_GROUP_ROWS} values"
    if np.isin(values, (0, 1)).all():
        percent = format_percent(values.mean())
        return f"{percent} are True" if kind == "boolean" else f"0 or 1; {percent} are 1"
    quantiles = np.quantile(values, [0.1, 0.5, 0.9], method="nearest")
    low, median, high = (format_number(value, 15) for value in round_by_spread(quantiles, 2))
    return f"{median} ({low} to {high})"


def round_by_spread(values: np.ndarray, digits: int) -> list[float]:
    """Keep `digits` digits of the range, which keeps a year and hides an account number."""
    spread = values.max() / 2 - values.min() / 2 or abs(values[0]) / 100 or 1.0
    decimals = digits - 1 - math.floor(math.log10(spread))
    return [round(value, decimals) for value in values.tolist()]


def _summarize_levels(codes: np.ndarray, levels: Sequence[Level]) -> str:
    public = find_public_levels(codes)[:_MAX_LEVELS]
    names = shorten_texts((levels[code] for code in public), 40)
    pairs = zip(names, public, strict=True)
    parts = [f"{name} ({format_percent(np.mean(codes == code))})" for name, code in pairs]
    if not parts:
        return "no level is frequent enough to be named"
    return ", ".join(parts + ["…"] * (len(levels) > len(parts)))
