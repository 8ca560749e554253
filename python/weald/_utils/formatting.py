"""Numbers, labels and tables as text for people to read."""

import html
import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

#: A title and its cells.
type TextColumn = tuple[str, Sequence[str]]

MAX_PRINTED_ROWS = 40
#: Numbers from 10**low to 10**high in magnitude are written without an exponent.
POSITIONAL_EXPONENTS = (-5, 15)
#: Smaller numbers, years among them, get no thousands separator.
MIN_GROUPED_NUMBER = 10_000


def format_number(value: Any, digits: int | None = 4) -> str:
    """Write a number as people do: 177,123, 1987, 0.0001235 or 1.5e+20.

    It has `digits` significant digits, and without an exponent at least all of its whole digits.
    With `digits=None` it is the shortest text that reads back as exactly `value`.
    """
    value = float(value) + 0.0  # Adding zero turns -0 into 0.
    low, high = POSITIONAL_EXPONENTS
    if not 10.0**low <= abs(value) < 10.0**high:
        return repr(value).removesuffix(".0") if digits is None else f"{value:.{digits}g}"
    if digits is not None:
        value = round(value) if abs(value) >= 10**digits else float(f"{value:.{digits}g}")
    text = np.format_float_positional(value, trim="-")
    return group_digits(text) if abs(value) >= MIN_GROUPED_NUMBER else text


def format_percent(fraction: Any) -> str:
    """Write a fraction as 12.3%. Only 0 and 1 read as 0.0% and 100.0%."""
    if 0 < fraction < 0.001:
        return f"{format_number(100 * fraction, 1)}%"
    return ">99.9%" if 0.9995 <= fraction < 1 - 1e-12 else f"{fraction:.1%}"


def group_digits(text: str) -> str:
    """Insert thousands separators into the whole part of a formatted number."""
    return re.sub(r"\d+", lambda match: f"{int(match[0]):,}", text, count=1)


def shorten_text(value: Any, max_length: int) -> str:
    """Return `value` as printable text. Long names often differ at the end, so that is kept too."""
    text = escape_unprintable(value)
    if len(text) <= max_length:
        return text
    tail_length = max_length // 3
    return f"{text[: max_length - tail_length - 1]}…{text[-tail_length:]}"


def shorten_texts(values: Iterable[Any], max_length: int) -> list[str]:
    """Shorten each text. Those that would become equal keep the part in which they differ."""
    texts = list(map(escape_unprintable, values))
    shortened = [shorten_text(text, max_length) for text in texts]
    for duplicate in (text for text, count in Counter(shortened).items() if count > 1):
        indices = [index for index, text in enumerate(shortened) if text == duplicate]
        characters = zip(*(texts[index] for index in indices), strict=False)
        difference = next((k for k, column in enumerate(characters) if len(set(column)) > 1), 0)
        if (start := difference - max_length // 3) > 0:
            for index in indices:
                rest = f"…{texts[index][start:]}"
                shortened[index] = rest if len(rest) <= max_length else f"{rest[: max_length - 1]}…"
    return shortened


def format_table(columns: Mapping[str, Sequence[Any] | np.ndarray], total_rows: int = 0) -> str:
    """Align text to the left and numbers to the right, and report the number of omitted rows."""
    shown = [(title, values[:MAX_PRINTED_ROWS]) for title, values in columns.items()]
    text_indices = {k for k, (_, part) in enumerate(shown) if all(isinstance(v, str) for v in part)}
    text = align_columns([(t, list(map(_format_cell, part))) for t, part in shown], text_indices)
    omitted_count = max(total_rows, *map(len, columns.values())) - MAX_PRINTED_ROWS
    return f"{text}\n... and {omitted_count:,} more" if omitted_count > 0 else text


def align_columns(columns: Sequence[TextColumn], text_indices: Container[int]) -> str:
    """Return a plain-text table. Columns beyond `text_indices` hold numbers, and align right."""
    aligned = []
    for index, (title, cells) in enumerate(columns):
        pad, width = (
            str.ljust if index in text_indices else str.rjust,
            max(map(len, [title, *cells])),
        )
        aligned.append([pad(cell, width) for cell in (title, *cells)])
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*aligned, strict=True))


def format_html_table(
    columns: Sequence[TextColumn], text_indices: Container[int], caption: str = ""
) -> str:
    """Return the table of `align_columns` as HTML, in which all text is escaped."""

    def format_row(tag: str, cells: Iterable[str]) -> str:
        return "".join(
            f'<{tag} style="text-align:{"left" if index in text_indices else "right"}">'
            f"{html.escape(cell)}</{tag}>"
            for index, cell in enumerate(cells)
        )

    titles, cells = zip(*columns, strict=True)
    # These CSS classes stop Jupyter's MathJax from parsing dollar signs.
    lines = ['<table class="tex2jax_ignore mathjax_ignore">']
    if caption:
        lines.append(f'<caption style="caption-side:bottom">{html.escape(caption)}</caption>')
    if any(titles):
        lines.append(f"<thead><tr>{format_row('th', titles)}</tr></thead>")
    lines += [f"<tr>{format_row('td', row)}</tr>" for row in zip(*cells, strict=True)]
    return "\n".join([*lines, "</table>"])


def _format_cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return format_number(value)
    return escape_unprintable(value)


def escape_unprintable(value: Any) -> str:
    """Return `value` as text with newlines and terminal control characters escaped."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))
