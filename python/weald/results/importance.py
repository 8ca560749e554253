"""The importance of each column."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from weald._model.codec import register_record
from weald._plotting.axes import format_axis_label, format_names, get_or_create_axes
from weald._utils.formatting import format_table


@register_record
@dataclass(frozen=True, eq=False, repr=False)
class Importance:
    """One value for each column or group of columns. Prints sorted.

    Attributes
    ----------
    values : ndarray of shape (n_features,)
        In column order.
    feature_names : tuple of str
        In column order.
    measure : str
        What the values are.
    std_error : ndarray of shape (n_features,) or None
        Where the measure has one.
    """

    values: np.ndarray
    feature_names: tuple[str, ...]
    measure: str = "importance"
    std_error: np.ndarray | None = None

    def plot(self, ax: Any = None, max_features: int = 20) -> Any:
        """Draw the largest values as bars.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw; by default a new figure.
        max_features : int, default=20
            The maximum number of bars.

        Returns
        -------
        matplotlib.axes.Axes
        """
        ax = get_or_create_axes(ax)
        order = self.argsort()[:max_features][::-1]
        errors = None if self.std_error is None else self.std_error[order]
        ax.barh(range(len(order)), self.values[order], xerr=errors)
        ax.set_yticks(range(len(order)), format_names(self.feature_names[j] for j in order))
        ax.set_xlabel(format_axis_label(self.measure))
        if note := self._format_note():
            ax.set_title(textwrap.fill(note, 45), fontsize="medium")
        return ax

    def argsort(self) -> np.ndarray:
        """Return the column indices in descending order of importance.

        :meta private:
        """
        return np.argsort(-self.values, kind="stable")

    def __repr__(self) -> str:
        order = self.argsort()
        table = {"column": [self.feature_names[j] for j in order], self.measure: self.values[order]}
        if self.std_error is not None:
            table["std_error"] = self.std_error[order]
        return f"{self._format_note()}\n{format_table(table)}".lstrip("\n")

    def _format_note(self) -> str:
        """Return a caveat to show above the values, or an empty string."""
        return ""
