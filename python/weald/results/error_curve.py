"""The out-of-bag error of a forest as its trees are added."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from weald._model.codec import register_record
from weald._plotting.axes import get_or_create_axes
from weald._utils.formatting import format_table


@register_record
@dataclass(frozen=True, eq=False, repr=False)
class ErrorCurve:
    """The out-of-bag error of a forest's first 1, 2, ... trees. Prints as a table.

    Attributes
    ----------
    error : ndarray of shape (n_trees,)
        Over the rows that are out of bag for at least one of these trees. With unequal sample
        weights, each row is weighted by the inverse of its probability to be among them.
    measure : str
        The name of the loss.
    """

    error: np.ndarray
    measure: str

    @property
    def n_trees(self) -> np.ndarray:
        """The number of trees for each entry of `error`."""
        return np.arange(1, len(self.error) + 1)

    def plot(self, ax: Any = None) -> Any:
        """Draw the error against the number of trees.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        ax = get_or_create_axes(ax)
        ax.plot(self.n_trees, self.error)
        ax.set(xlabel="trees", ylabel=f"out-of-bag {self.measure}")
        ax.locator_params(axis="x", integer=True)
        return ax

    def __repr__(self) -> str:
        counts = np.unique(np.geomspace(1, len(self.error), 10).round().astype(int))
        return format_table({"trees": counts, self.measure: self.error[counts - 1]})
