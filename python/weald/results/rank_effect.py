"""Rank-weighted average treatment effects, with their TOC curves."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from weald._model.codec import register_record
from weald._plotting.axes import add_legend, format_names, get_or_create_axes
from weald._utils.formatting import format_number
from weald.results.estimate import Estimate


@register_record
@dataclass(frozen=True, eq=False, repr=False)
class RankEffect(Estimate):
    """An `Estimate` of how well prioritization rules rank rows by their treatment effect.

    One rule gives scalars. Several give an entry each, then each later rule minus the first.

    Attributes
    ----------
    q : ndarray of shape (n_fractions,)
        Fractions of the rows, in descending order of priority.
    toc : Estimate of shape (n_fractions,) or (n_rules_and_differences, n_fractions)
        The targeting operator characteristic: the average effect in each fraction, minus that
        in all rows.
    """

    q: np.ndarray = field(kw_only=True)
    toc: Estimate = field(kw_only=True)

    def plot(self, ax: Any = None) -> Any:
        """Draw each rule's TOC curve with its pointwise intervals.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        ax = get_or_create_axes(ax)
        ax.axhline(0, color="0.5", linewidth=1)
        curves, lower, upper = np.atleast_2d(self.toc.estimate, self.toc.lower, self.toc.upper)
        lines = []
        for rule, name in enumerate(format_names((self.names or ())[: (len(curves) + 1) // 2])):
            value, error = np.ravel(self.estimate)[rule], np.ravel(self.std_error)[rule]
            label = f"{name}: {format_number(value, 3)} (standard error {format_number(error, 2)})"
            lines += ax.plot(self.q, curves[rule], marker=".", label=label)
            color = lines[-1].get_color()
            ax.fill_between(self.q, lower[rule], upper[rule], color=color, alpha=0.2, linewidth=0)
        ax.set_xlabel("fraction of the rows, by descending priority")
        ax.set_ylabel("their average effect, minus that of all rows")
        add_legend(ax, lines)
        return ax
