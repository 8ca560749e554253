"""Plots of the columns' contributions to estimates."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from weald._plotting.axes import format_axis_label, format_name, format_names
from weald._utils.formatting import format_number

_MAX_SWARM_ROWS = 2000
_SWARM_BINS = 60
_COLOR_MAP = "coolwarm"
_POSITIVE, _NEGATIVE, _NEUTRAL = "#c43c39", "#4961d2", "0.35"


def draw_beeswarm(
    ax: Any,
    values: np.ndarray,
    cells: np.ndarray,
    names: Sequence[str],
    label: str,
    max_features: int,
) -> None:
    """Draw a point for each row and column, coloured by the rank of its cell; grey where NaN."""
    import matplotlib as mpl

    rows = np.flatnonzero(np.isfinite(values).all(axis=1))
    shown, lines, labels = _select_columns(values[rows], names, max_features)
    sample = np.random.default_rng(0).permutation(len(rows))[:_MAX_SWARM_ROWS]
    color_map = mpl.colormaps[_COLOR_MAP].with_extremes(bad=_NEUTRAL)
    for position, line in enumerate(lines[sample].T):
        ranks = np.full(len(line), np.nan)
        if position < len(shown):
            ranks = _compute_ranks(cells[rows[sample], shown[position]])
        heights = position + _stack_points(line, np.ptp(lines) if lines.size else 0)
        ax.scatter(line, heights, s=9, c=color_map(ranks), linewidths=0, alpha=0.85)
    ax.axvline(0, color="0.6", linewidth=0.8, zorder=0)
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.set_xlabel(format_axis_label(f"contribution to {label}"))
    bar = ax.figure.colorbar(mpl.cm.ScalarMappable(cmap=color_map), ax=ax, aspect=40, pad=0.02)
    bar.set_ticks([0, 1], labels=["low", "high"])
    bar.set_label("value (grey: a level, or missing)", labelpad=-12, fontsize="small")


def draw_waterfall(
    ax: Any,
    values: np.ndarray,
    base_value: float,
    names: Sequence[str],
    cells: Sequence[str],
    label: str,
    max_features: int,
) -> None:
    """Draw one row's values as bars that lead from the base value, at the bottom, to their sum."""
    shown, lines, labels = _select_columns(values[None], names, max_features)
    steps = lines[0]
    for position, column in enumerate(shown):
        labels[position] += f" = {format_name(cells[column], 20)}"
    ends = base_value + np.cumsum(steps[::-1])[::-1]
    colors = np.where(steps > 0, _POSITIVE, _NEGATIVE)
    ax.barh(range(len(steps)), steps, left=ends - steps, color=colors, height=0.7)
    for position, (step, end) in enumerate(zip(steps, ends, strict=True)):
        text = ("+" if step > 0 else "") + format_number(step, 3)
        point, style = (max(end, end - step), position), {"va": "center", "fontsize": "small"}
        ax.annotate(text, point, (3, 0), textcoords="offset points", **style)
    ax.axvline(base_value, color="0.6", linewidth=0.8, linestyle="--", zorder=0)
    ax.use_sticky_edges = False
    ax.margins(x=0.2)
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.set_xlabel(format_axis_label(label))
    title = f"{format_number(ends[0])}, from a base of {format_number(base_value)}"
    ax.set_title(title, fontsize="medium")


def _select_columns(
    values: np.ndarray, names: Sequence[str], max_count: int
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return the largest columns, their values followed by the others' sum, and their labels."""
    order = np.argsort(-np.abs(values).sum(axis=0), kind="stable")
    shown, others = np.split(order, [max_count if len(order) > max_count + 1 else len(order)])
    lines, labels = values[:, shown], format_names(names[column] for column in shown)
    if len(others):
        lines = np.column_stack([lines, values[:, others].sum(axis=1)])
        labels.append(f"{len(others):,} other columns")
    return shown, lines, labels


def _compute_ranks(cells: np.ndarray) -> np.ndarray:
    """Return mid-ranks, scaled so that the smallest cell has 0 and the largest 1."""
    known = np.sort(cells[~np.isnan(cells)])
    if not len(known) or known[0] == known[-1]:
        return np.where(np.isnan(cells), np.nan, 0.5)
    ranks = np.where(
        np.isnan(cells), np.nan, known.searchsorted(cells) + known.searchsorted(cells, "right")
    )
    return (ranks - np.nanmin(ranks)) / (np.nanmax(ranks) - np.nanmin(ranks))


def _stack_points(values: np.ndarray, plot_width: float) -> np.ndarray:
    """Return offsets in (-0.4, 0.4) that spread the points of each bin to both sides."""
    bins = np.floor(values / (plot_width or 1) * _SWARM_BINS)
    order = np.argsort(bins, kind="stable")
    sorted_bins = bins[order]
    layers = np.empty(len(values))
    layers[order] = np.arange(len(values)) - sorted_bins.searchsorted(sorted_bins)
    return np.ceil(layers / 2) * (-1) ** layers * 0.8 / max(layers.max(initial=0) + 1, 8)
