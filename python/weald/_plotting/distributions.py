"""Draws a distribution, or the witness function of two, in one or two dimensions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from weald._plotting.axes import add_legend, get_or_create_axes
from weald._plotting.density import compute_display_range, estimate_density_1d, estimate_density_2d
from weald._utils.formatting import format_number

_MAX_STEMS = 25


def draw_marginal(
    ax: Any,
    values: np.ndarray,
    weights: np.ndarray,
    label: str,
    intervals: np.ndarray,
    quantile_levels: np.ndarray,
    confidence_level: float | None,
) -> Any:
    """Draw stems or a density, and mark the mean and the quantiles.

    `intervals` has the rows estimate, lower and upper, and a column for the mean and each quantile.
    """
    ax = get_or_create_axes(ax)
    distinct, indices = np.unique(values, return_inverse=True)
    if len(distinct) <= _MAX_STEMS:
        ax.vlines(distinct, 0, np.bincount(indices, weights), "C0", linewidth=4, label="estimate")
        ax.set_ylabel("probability")
        if np.array_equal(distinct, distinct.round()):
            ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    else:
        grid, density = estimate_density_1d(values, weights)
        ax.fill_between(grid, density, color="C0", alpha=0.2, linewidth=0)
        ax.plot(grid, density, "C0", label="estimate")
        ax.set_ylabel("density")
    top = ax.get_ylim()[1]
    if confidence_level is not None:
        ax.fill_between([], [], color="0.7", label=f"{100 * confidence_level:g}% confidence")
    percents = ", ".join(f"{100 * q:g}%" for q in quantile_levels)
    # Each interval has its own height above the density, since they often overlap.
    step = 0.03 * top
    heights = top + step * np.arange(intervals.shape[1]) * (confidence_level is not None)
    for columns, color, line_style, name in [
        (slice(1), "C3", "solid", "mean"),
        (slice(1, None), "C1", "dashed", f"quantiles {percents}"),
    ]:
        (estimate, lower, upper), bottom = intervals[:, columns], heights[columns]
        ax.vlines(estimate, 0, bottom + step, color, line_style, label=name)
        ax.bar(lower, 0.8 * step, upper - lower, bottom, align="edge", color=color, alpha=0.4)
    ax.set(xlabel=label, ylim=(0, heights[-1] + step))
    add_legend(ax)
    return ax


def draw_joint(ax: Any, points: np.ndarray, weights: np.ndarray, labels: Sequence[str]) -> Any:
    """Draw points of two coordinates, with their mean and their density contours."""
    ax = get_or_create_axes(ax)
    distinct, indices = np.unique(points, axis=0, return_inverse=True)
    masses = np.bincount(indices.ravel(), weights)
    ax.scatter(*distinct.T, s=120 * masses / masses.max(), c="C0", alpha=0.45, linewidths=0)
    if len(distinct) > _MAX_STEMS and np.ptp(points, axis=0).all():
        grid, cells = estimate_density_2d(points, weights)
        order = np.argsort(-cells, axis=None)
        enclosed = cells.flat[order].cumsum()[order.argsort()].reshape(cells.shape) / cells.sum()
        contours = ax.contour(*grid.transpose(2, 0, 1), enclosed, [0.5, 0.8, 0.95], colors="0.3")
        contours.set_linewidth(0.8)
        ax.clabel(contours, fmt=lambda probability: f"{probability:.0%}", fontsize="small")
    ax.plot(*weights @ points, "C3+", markersize=12, markeredgewidth=2, label="mean")
    xlim, ylim = (_compute_axis_limits(column, weights) for column in points.T)
    ax.set(xlim=xlim, ylim=ylim, xlabel=labels[0], ylabel=labels[1])
    add_legend(ax)
    return ax


def draw_witness(
    ax: Any,
    grid: Sequence[np.ndarray],
    values: np.ndarray,
    labels: Sequence[str],
    level: float,
    p_value: float,
) -> Any:
    """Draw the estimate, lower and upper bound in `values` over a mesh of one or two axes."""
    ax = get_or_create_axes(ax)
    estimate, lower, upper = values
    band, value_label = f"{100 * level:g}% simultaneous band", "witness: first − second"
    if len(grid) == 2:
        limit = np.abs(estimate).max() or 1.0
        style = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit, "shading": "gouraud"}
        mesh = ax.pcolormesh(*grid, estimate, **style)
        get_or_create_axes(ax.figure.colorbar(mesh, ax=ax, label=value_label).ax)
        distance_from_zero = np.maximum(lower, -upper)
        if distance_from_zero.max() > 0:
            ax.contourf(*grid, distance_from_zero, [0, np.inf], colors="none", hatches=["//"])
        ax.set_ylabel(labels[1])
        ax.fill_between([], [], facecolor="none", hatch="//", label=f"{band} excludes 0")
    else:
        ax.axhline(0, color="0.4", linewidth=0.8)
        ax.fill_between(grid[0], lower, upper, color="C0", alpha=0.2, linewidth=0, label=band)
        ax.plot(grid[0], estimate, "C0")
        ax.set_ylabel(value_label)
    ax.set(xlabel=labels[0], title=f"MMD test: p = {format_number(p_value, 2)}")
    add_legend(ax)
    return ax


def _compute_axis_limits(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    low, high = compute_display_range(values, weights)
    return low - (high - low) / 10, high + (high - low) / 10
