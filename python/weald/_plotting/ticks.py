"""Tick labels in the style of `format_number`. This module imports Matplotlib."""

from typing import Any, override

import numpy as np
from matplotlib.ticker import AutoLocator, MaxNLocator, ScalarFormatter

from weald._utils.formatting import (
    MIN_GROUPED_NUMBER,
    POSITIONAL_EXPONENTS,
    format_number,
    group_digits,
)


def set_number_ticks(axis: Any) -> None:
    """Replace Matplotlib's default formatter and locator, but none that the user chose."""
    if type(axis.get_major_formatter()) is ScalarFormatter:
        axis.set_major_formatter(_GroupingFormatter())
        if axis.axis_name == "x" and type(axis.get_major_locator()) is AutoLocator:
            axis.set_major_locator(_WidthAwareLocator())


class _GroupingFormatter(ScalarFormatter):
    """Writes 1,200,000 where Matplotlib writes 1.2, with 1e6 in a corner."""

    def __init__(self) -> None:
        super().__init__(useOffset=False)
        self.set_powerlimits((POSITIONAL_EXPONENTS[0] - 1, POSITIONAL_EXPONENTS[1]))

    @override
    def format_ticks(self, values: Any) -> list[str]:
        texts = super().format_ticks(values)
        is_grouped = np.abs(values).max(initial=0) >= MIN_GROUPED_NUMBER
        return list(map(group_digits, texts)) if is_grouped else texts


class _WidthAwareLocator(AutoLocator):
    """Uses fewer ticks for long labels. Matplotlib allows each a width of three font sizes."""

    @override
    def tick_values(self, vmin: float, vmax: float) -> Any:
        ticks = super().tick_values(vmin, vmax)
        length = max(len(format_number(tick, 12)) for tick in (ticks[0], ticks[-1]))
        axis: Any = self.axis
        max_count = 3 * axis.get_tick_space() / (0.6 * length + 1)
        if len(ticks) - 2 <= max_count:
            return ticks
        return MaxNLocator(max(1, round(max_count)), steps=[1, 2, 2.5, 5, 10]).tick_values(
            vmin, vmax
        )
