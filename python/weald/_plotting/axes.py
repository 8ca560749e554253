"""Axes, labels and legends for all plots. Matplotlib is imported only when one is drawn."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from weald._utils.formatting import shorten_text, shorten_texts

_MAX_NAME_LENGTH = 32
_MAX_AXIS_LENGTH = 70
_AXIS_LINE_LENGTH = 40
_MAX_LEGEND_COLUMNS = 4
# The mean width of a character, in font sizes.
_CHARACTER_WIDTH = 0.55


def get_or_create_axes(ax: Any) -> Any:
    """Return the user's axes, or those of a new figure, with ticks such as 1,200,000."""
    from weald._plotting.ticks import set_number_ticks

    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
    set_number_ticks(ax.xaxis)
    set_number_ticks(ax.yaxis)
    return ax


def escape_mathtext(text: object) -> str:
    """Return a label that Matplotlib shows literally, and never parses as mathtext."""
    return str(text).replace("$", r"\$")


def format_name(name: object, max_length: int = _MAX_NAME_LENGTH) -> str:
    """Return a user's name as one literal line for a tick or a legend."""
    return escape_mathtext(shorten_text(name, max_length))


def format_names(names: Iterable[object], max_length: int = _MAX_NAME_LENGTH) -> list[str]:
    """Return `format_name` of each name, shortened so that different names stay different."""
    return list(map(escape_mathtext, shorten_texts(names, max_length)))


def format_axis_label(name: object) -> str:
    """Return a user's name as a literal axis label that is shortened and wrapped."""
    return escape_mathtext(textwrap.fill(shorten_text(name, _MAX_AXIS_LENGTH), _AXIS_LINE_LENGTH))


def set_level_ticks(ax: Any, levels: Iterable[object]) -> None:
    """Label the positions 0, 1, ... of the x axis, slanted if the levels would overlap."""
    texts = format_names(levels, 24)
    slot_width = ax.bbox.width * 72 / ax.figure.dpi / max(len(texts), 1)
    font_size = ax.xaxis.label.get_fontsize()
    style: dict[str, Any] = {}
    if (max(map(len, texts), default=0) + 2) * _CHARACTER_WIDTH * font_size > slot_width:
        angle = 40 if slot_width > 2 * font_size else 90
        style = {"rotation": angle, "ha": "right", "va": "center", "rotation_mode": "anchor"}
        style["fontsize"] = min(0.85 * font_size, 0.9 * slot_width)
    ax.set_xticks(range(len(texts)), texts, **style)


def add_legend(ax: Any, handles: Sequence[Any] | None = None) -> None:
    """Draw the legend along the top, and extend the y axis so that it covers no data.

    Call it last. A label that starts with an underscore is listed only if it is in `handles`.
    """
    handles = handles or ax.get_legend_handles_labels()[0]
    labels = [handle.get_label() for handle in handles]
    style = {"fontsize": "small", "frameon": False, "columnspacing": 1, "handlelength": 1.5}
    for column_count in range(min(len(labels), _MAX_LEGEND_COLUMNS), 0, -1):
        legend = ax.legend(handles, labels, loc="upper left", ncols=column_count, **style)
        extent = legend.get_window_extent()
        if extent.width <= 0.95 * ax.bbox.width:
            break
    # The layout may still shrink the axes, to fit slanted tick labels.
    fraction = min(1.2 * extent.height / ax.bbox.height + 0.02, 0.5)
    bottom, _ = ax.get_ylim()
    _, top = (ax.transAxes - ax.transData).transform((0, 1 / (1 - fraction)))
    ax.set_ylim(bottom, top, auto=None)
