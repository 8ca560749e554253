"""Plots of conditional distributions. They need the `plot` extra.

Each function draws on the axes `ax`, or on a new figure, and returns the axes.
"""

from weald.plots._bands import plot_quantile_bands
from weald.plots._calibration import plot_calibration
from weald.plots._single_row import plot_distribution, plot_joint, plot_witness

__all__ = [
    "plot_calibration",
    "plot_distribution",
    "plot_joint",
    "plot_quantile_bands",
    "plot_witness",
]
