"""Plots of a single query row."""

from collections.abc import Sequence
from typing import Any

from weald.comparison import MMDTest
from weald.results import distribution_plots
from weald.results.distribution import ConditionalDistribution, get_weighted_points
from weald.results.distribution_plots import DEFAULT_QUANTILES, Output


def plot_distribution(
    dist: ConditionalDistribution,
    row: int = 0,
    output: Output = 0,
    *,
    quantiles: Sequence[float] = DEFAULT_QUANTILES,
    level: float | None = 0.95,
    ax: Any = None,
) -> Any:
    """Draw one row's distribution of one output, with its mean, quantiles and their intervals.

    A response with few distinct values gets stems, and any other a kernel density.

    Parameters
    ----------
    dist : ConditionalDistribution
        From `predict_distribution` or `oob_distribution`.
    row : int, default=0
        The row of `dist`.
    output : int or str, default=0
        The output's index or name.
    quantiles : sequence of float, default=(0.05, 0.95)
        The levels to mark.
    level : float or None, default=0.95
        The confidence level of the intervals. None, or a forest without them, draws none.
    ax : matplotlib.axes.Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    points = get_weighted_points(dist, "dist")
    return distribution_plots.plot_marginal(
        points, row, output, quantiles=quantiles, level=level, ax=ax
    )


def plot_joint(
    dist: ConditionalDistribution,
    row: int = 0,
    outputs: Sequence[Output] = (0, 1),
    *,
    ax: Any = None,
) -> Any:
    """Draw one row's joint distribution of two outputs.

    The dots are the training responses, with areas in proportion to their weights. The contours
    enclose the densest 50%, 80% and 95% of a smoothed estimate.

    Parameters
    ----------
    dist : ConditionalDistribution
        From `predict_distribution` or `oob_distribution`.
    row : int, default=0
        The row of `dist`.
    outputs : pair of int or str, default=(0, 1)
        The outputs' indices or names.
    ax : matplotlib.axes.Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    return distribution_plots.plot_joint(get_weighted_points(dist, "dist"), row, outputs, ax=ax)


def plot_witness(
    test: MMDTest,
    row: int = 0,
    output: Output | Sequence[Output] | None = None,
    *,
    ax: Any = None,
) -> Any:
    """Draw where two distributions differ: the witness function and its simultaneous band.

    Parameters
    ----------
    test : MMDTest
        From `mmd_test`.
    row : int, default=0
        The row of `test`.
    output : int, str or a pair of them, default=None
        The outputs that vary; others are held at their median. A pair gives a map, hatched where
        the band excludes 0. None takes both of two outputs, and otherwise the first.
    ax : matplotlib.axes.Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    return test.plot(row, output, ax=ax)
