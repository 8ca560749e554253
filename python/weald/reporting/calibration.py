"""Groups of rows with similar predictions, whose means are compared with what was observed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from weald._plotting.axes import add_legend, format_axis_label
from weald.reporting.data_section import MIN_GROUP_ROWS

Z_95 = 1.96


def group_by_prediction(
    predicted: np.ndarray, max_groups: int, edges: np.ndarray | None = None
) -> list[np.ndarray]:
    """Return the rows of ascending groups that end at `edges`, by default at quantiles.

    Equal predictions share a group, and small groups are merged.
    """
    order = np.argsort(predicted, kind="stable")
    ascending = predicted[order]
    if edges is None:
        edges = ascending[np.arange(1, max_groups) * len(order) // max_groups]
    bounds = [0]
    for bound in np.searchsorted(ascending, edges, side="right"):
        if min(bound - bounds[-1], len(order) - bound) >= 2 * MIN_GROUP_ROWS:
            bounds.append(bound)
    return np.split(order, bounds[1:])


def compare_means(
    predicted: np.ndarray, observed: np.ndarray, weights: np.ndarray, groups: Sequence[np.ndarray]
) -> np.ndarray:
    """Return each group's mean prediction, mean observation and the standard error of that."""
    points = []
    for rows in groups:
        fractions = weights[rows] / weights[rows].sum()
        mean = fractions @ observed[rows]
        std_error = np.hypot.reduce(fractions * (observed[rows] - mean))
        points.append((fractions @ predicted[rows], mean, abs(std_error)))
    return np.array(points)


def draw_group_means(
    ax: Any, points_by_label: Sequence[tuple[str, np.ndarray]], x_label: str, y_label: str
) -> None:
    """Draw results of `compare_means` with 95% intervals, and the diagonal. Labels are escaped."""
    handles = []
    for label, points in points_by_label:
        predicted, observed, std_errors = points.T
        style = {"marker": "o", "markersize": 4, "linewidth": 1, "elinewidth": 0.8}
        handles.append(ax.errorbar(predicted, observed, Z_95 * std_errors, **style)[0])
        handles[-1].set_label(label)
    predictions = np.concatenate([points[:, 0] for _, points in points_by_label])
    ends = predictions.min(), predictions.max()
    handles += ax.plot(ends, ends, "--", color="0.5", linewidth=1, label="perfect calibration")
    ax.set(xlabel=format_axis_label(x_label), ylabel=format_axis_label(y_label))
    add_legend(ax, handles)
