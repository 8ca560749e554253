"""Predicted quantiles against observed responses."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from weald._plotting.axes import format_names, get_or_create_axes
from weald._utils.batching import iter_slices
from weald.results.distribution import ConditionalDistribution, get_weighted_points
from weald.results.distribution_plots import get_output_names

_GRID_SIZE = 100
_BLOCK_CELLS = 2**21
_MAX_NAMED_OUTPUTS = 8


def plot_calibration(dist: ConditionalDistribution, y: Any, *, ax: Any = None) -> Any:
    """Draw, for each output, how often the response falls below each predicted quantile.

    A response that ties with the quantile counts in part, so that a true discrete distribution
    also gives the diagonal. The grey band is the pointwise 95% range under calibration.

    Parameters
    ----------
    dist : ConditionalDistribution
        For test rows, or out of bag.
    y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        The observed response of each row.
    ax : matplotlib.axes.Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    responses = get_weighted_points(dist, "dist").responses
    observed = responses.check_points(y, len(dist), "y")
    return draw_calibration(ax, dist, observed, np.ones(len(dist)), get_output_names(responses))


def draw_calibration(
    ax: Any,
    dist: ConditionalDistribution,
    observed: np.ndarray,
    weights: np.ndarray,
    output_names: Sequence[str],
) -> Any:
    """Implement `plot_calibration` for a matrix of responses and weighted rows."""
    levels = np.arange(1, _GRID_SIZE) / _GRID_SIZE
    below, total, sum_of_squares = np.zeros((observed.shape[1], len(levels))), 0.0, 0.0
    for rows in iter_slices(len(dist), max(1, _BLOCK_CELLS // below.size)):
        quantiles = dist[rows].quantile(levels).reshape(-1, *below.shape)
        is_predicted = ~np.isnan(quantiles[:, 0, 0])
        quantiles, points = quantiles[is_predicted], observed[rows][is_predicted, :, None]
        ranks = (quantiles < points).sum(axis=2, keepdims=True)
        ties = (quantiles == points).sum(axis=2, keepdims=True)
        masses = weights[rows][is_predicted]
        fractions = ((np.arange(1, _GRID_SIZE) - ranks) / (ties + 1)).clip(0, 1)
        below += np.tensordot(masses, fractions, 1)
        total, sum_of_squares = total + masses.sum(), sum_of_squares + masses @ masses
    if not total:
        raise ValueError(f"dist must have a row with a distribution, got 0 of {len(dist)} rows.")
    ax = get_or_create_axes(ax)
    margin = 1.96 * np.sqrt(levels * (1 - levels) * sum_of_squares) / total
    ax.fill_between(levels, levels - margin, levels + margin, color="0.87", label="chance")
    ax.plot([0, 1], [0, 1], color="0.4", linewidth=0.8)
    if len(below) <= _MAX_NAMED_OUTPUTS:
        lines, names = ax.plot(levels, below.T / total), format_names(output_names)
    else:
        lines = ax.plot(levels, below.T / total, color="C0", alpha=0.5, linewidth=1)[:1]
        names = [f"each of {len(below):,} outputs"]
    ax.set(xlabel="quantile level", ylabel="fraction of responses below", xlim=(0, 1), ylim=(0, 1))
    ax.legend([*lines, ax.collections[-1]], [*names, "chance"], fontsize="small")
    return ax
