"""Prediction intervals along one column."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from weald import _core
from weald._data.column_groups import resolve_column_groups
from weald._data.table import Columns, count_rows, take_columns, take_rows, to_dense
from weald._data.validation import check_probabilities
from weald._model.capabilities import Capability
from weald._model.estimator import ForestEstimator, get_fitted_forest
from weald._plotting.axes import add_legend, format_axis_label, get_or_create_axes, set_level_ticks
from weald._utils.formatting import format_number
from weald.results.distribution import make_distribution
from weald.results.distribution_plots import Output, check_row_index, resolve_output

_GRID_SIZE = 100
_MAX_CATEGORIES = 30


def plot_quantile_bands(
    forest: ForestEstimator,
    X: Any,
    column: int | str,
    *,
    row: int | None = None,
    output: Output = 0,
    levels: Sequence[float] = (0.5, 0.9),
    ax: Any = None,
) -> Any:
    """Draw the median and calibrated prediction intervals as one column varies.

    Parameters
    ----------
    forest : fitted forest
        One that has `predict_distribution`.
    X : table of shape (n_rows, n_features)
        Typical rows. The grid covers their values, or their 30 most frequent categories.
    column : int or str
        Its index or name.
    row : int, default=None
        The row of X whose other values are fixed. None takes medians and modes.
    output : int or str, default=0
        The output's index or name.
    levels : sequence of float, default=(0.5, 0.9)
        The probability of each band.
    ax : matplotlib.axes.Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    fitted = get_fitted_forest(forest)
    fitted.require_capability(Capability.DISTRIBUTION, "plot_quantile_bands")
    probabilities = np.sort(np.atleast_1d(check_probabilities(levels, "levels")))[::-1]
    columns, schema = fitted.make_query(X).columns, fitted.schema
    (label,), ([index],) = resolve_column_groups(schema, [[column]], "column")
    values = _get_finite_values(columns, index)
    if not len(values):
        raise ValueError(f"Column {column!r} of X has no finite value.")
    categories = schema.levels.get(index)
    if categories:
        grid = np.sort(_sort_by_frequency(values)[:_MAX_CATEGORIES])
    else:
        grid = np.unique(np.quantile(values, np.linspace(0, 1, _GRID_SIZE), method="nearest"))
    # No value lies between those of a binary column, so it gets bars too.
    has_bars = bool(categories) or len(grid) <= 2
    if row is None:
        fixed_values = [
            _compute_typical_value(_get_finite_values(columns, j), j in schema.levels)
            for j in range(schema.column_count)
        ]
    else:
        row_index = check_row_index(row, count_rows(columns))
        fixed_values = list(to_dense(take_rows(columns, [row_index]))[0])
    table = np.tile(fixed_values, (len(grid), 1))
    table[:, index] = grid
    dist = make_distribution(fitted, _core.Query(table))
    k, output_label = resolve_output(dist.points.responses, output)
    median = dist.quantile(0.5).reshape(len(grid), -1)[:, k]

    ax = get_or_create_axes(ax)
    for i, probability in enumerate(probabilities):
        # The bands of 0% and 100% are the median and the row's whole range.
        if 0 < probability < 1:
            bounds = dist.prediction_interval(probability)
        else:
            bounds = dist.quantile([(1 - probability) / 2, (1 + probability) / 2])
        low, high = bounds.reshape(len(grid), -1, 2)[:, k].T
        # Opaque, so that the legend shows each band's own shade.
        shade = 1 - np.array([0.88, 0.53, 0.29]) * 0.7 * (i + 1) / (len(probabilities) + 0.7)
        style = {"color": shade, "label": f"central {100 * probability:g}%", "linewidth": 0}
        if has_bars:
            ax.bar(range(len(grid)), high - low, 0.5, low, **style)
        else:
            ax.fill_between(grid, low, high, **style)
    label = format_axis_label(label)
    if has_bars:
        ax.use_sticky_edges = False
        ticks = np.arange(len(grid))
        ax.hlines(median, ticks - 0.25, ticks + 0.25, "navy", label="median")
        set_level_ticks(ax, (categories[int(v)] if categories else format_number(v) for v in grid))
        if categories and (level_count := len(np.unique(values))) > len(grid):
            label += f"\n(the {len(grid)} most frequent of {level_count:,} levels)"
    else:
        ax.plot(grid, median, "navy", label="median")
    ax.set(xlabel=label, ylabel=output_label)
    add_legend(ax)
    return ax


def _get_finite_values(columns: Columns, index: int) -> np.ndarray:
    values = to_dense(take_columns(columns, [index])).ravel()
    return values[np.isfinite(values)]


def _sort_by_frequency(codes: np.ndarray) -> np.ndarray:
    distinct, counts = np.unique(codes, return_counts=True)
    return distinct[np.argsort(-counts, kind="stable")]


def _compute_typical_value(values: np.ndarray, is_category: bool) -> float:
    if not len(values):
        return np.nan
    if is_category:
        return _sort_by_frequency(values)[0]
    return np.quantile(values, 0.5, method="lower")
