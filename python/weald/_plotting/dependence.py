"""Curves and surfaces over a grid of numbers or levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from weald._plotting.axes import (
    format_axis_label,
    format_names,
    get_or_create_axes,
    set_level_ticks,
)

_MAX_ROW_CURVES = 60
_MISSING = "missing"


@dataclass(frozen=True, eq=False)
class GridAxis:
    """The points of one column. NaN stands for a missing value."""

    name: str
    points: np.ndarray
    #: Evenly spaced quantiles of a numeric column. None if the points are levels.
    rug: np.ndarray | None = None

    def list_labels(self) -> list[Any]:
        """Return the levels as tick labels."""
        return [level if level == level else _MISSING for level in self.points]

    def sort_finite_points(self) -> np.ndarray:
        """Return the indices of the points that have a position on the axis, in its order."""
        if self.rug is None:
            return np.arange(len(self.points))
        order = np.argsort(self.points)
        return order[np.isfinite(self.points[order])]


def draw_curve(
    ax: Any,
    axis: GridAxis,
    values: np.ndarray,
    band: np.ndarray | None,
    row_curves: np.ndarray | None,
    label: str,
) -> None:
    """Draw `values`, the two rows of `band`, and a sample of `row_curves`."""
    ax.set_xlabel(format_axis_label(axis.name))
    ax.set_ylabel(format_axis_label(label))
    order = axis.sort_finite_points()
    positions = order if axis.rug is None else axis.points[order]
    if row_curves is not None:
        sample = np.random.default_rng(0).permutation(len(row_curves))[:_MAX_ROW_CURVES]
        ax.plot(positions, row_curves[sample].T[order], color="0.6", linewidth=0.5, alpha=0.5)
    errors = None if band is None else np.abs(band - values)
    if axis.rug is None:
        ax.errorbar(positions, values, errors, fmt="o", color="C0", capsize=2, zorder=3)
        ax.set_xlim(-0.5, len(values) - 0.5)
        set_level_ticks(ax, axis.list_labels())
        return
    if band is not None:
        ax.fill_between(positions, *band[:, order], color="C0", alpha=0.25, linewidth=0, zorder=2)
    ax.plot(positions, values[order], color="C0", marker="o" if len(order) < 10 else None, zorder=3)
    _draw_rug(ax, axis, positions, is_vertical=False)
    for index in np.flatnonzero(np.isnan(axis.points))[:1]:
        # The point lies in a margin at the right, which is no part of the column's range.
        left, right = ax.get_xlim()
        position = right + 0.12 * (right - left)
        # A tick just before the margin would overlap its label.
        ticks = [tick for tick in ax.get_xticks() if left <= tick <= 2 * right - position]
        error = None if errors is None else errors[:, [index]]
        ax.errorbar(position, values[index], error, fmt="D", color="C1", capsize=2)
        ax.axvline(right, color="0.8", linewidth=0.8)
        ax.set_xticks(ticks)
        ax.set_xticks([position], [_MISSING], minor=True)
        ax.set_xlim(left, 2 * position - right)


def draw_surface(ax: Any, axes: Sequence[GridAxis], values: np.ndarray, label: str) -> None:
    """Draw `values`, which have the first axis first, as coloured cells."""
    orders = [axis.sort_finite_points() for axis in axes]
    x, y = (
        order if axis.rug is None else axis.points[order]
        for axis, order in zip(axes, orders, strict=True)
    )
    mesh = ax.pcolormesh(_find_edges(x), _find_edges(y), values[np.ix_(*orders)].T)
    get_or_create_axes(ax.figure.colorbar(mesh, ax=ax, label=format_axis_label(label)).ax)
    ax.set_xlabel(format_axis_label(axes[0].name))
    ax.set_ylabel(format_axis_label(axes[1].name))
    if axes[0].rug is None:
        set_level_ticks(ax, axes[0].list_labels())
    if axes[1].rug is None:
        ax.set_yticks(y, format_names(axes[1].list_labels()))
    _draw_rug(ax, axes[0], x, is_vertical=False)
    _draw_rug(ax, axes[1], y, is_vertical=True)


def _find_edges(centres: np.ndarray) -> np.ndarray:
    if len(centres) < 2:
        return np.append(centres - 0.5, centres + 0.5)
    middles = centres[1:] / 2 + centres[:-1] / 2
    return np.r_[2 * centres[0] - middles[0], middles, 2 * centres[-1] - middles[-1]]


def _draw_rug(ax: Any, axis: GridAxis, positions: np.ndarray, is_vertical: bool) -> None:
    if axis.rug is None or not len(positions):
        return
    rug = axis.rug[(axis.rug >= positions[0]) & (axis.rug <= positions[-1])]
    if is_vertical:
        ax.hlines(rug, 0, 0.03, "0.15", transform=ax.get_yaxis_transform(), linewidth=0.5)
    else:
        ax.vlines(rug, 0, 0.03, "0.15", transform=ax.get_xaxis_transform(), linewidth=0.5)
