"""How an estimate changes with one or two columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from weald._model.error_array import Bounds
from weald._model.serialization import make_pickle_state, read_pickle_state
from weald._plotting.axes import get_or_create_axes
from weald._plotting.dependence import GridAxis, draw_curve, draw_surface
from weald._utils.formatting import format_table
from weald.results.estimate import Estimate
from weald.results.quantity import Quantity


@dataclass(frozen=True, eq=False, repr=False)
class Dependence:
    """A curve over one column, or a surface over two. It prints as a table.

    Attributes
    ----------
    values : ndarray of shape (n_points, [n_points,] ...)
        The last axes are those of one row's estimate, such as its classes.
    std_error : ndarray of the same shape, or None
        From sampling and smoothing bias, with the rows of X fixed. None without half-sample groups.
    level : float or None
        The confidence level of `lower` and `upper`, at each point by itself.
    individual : ndarray of shape (n_rows, n_points, [n_points,] ...) or None
        With `individual=True`, each row's own values.
    rows : ndarray of shape (n_rows,) or None
        The indices in X of those rows.
    """

    values: np.ndarray
    std_error: np.ndarray | None
    level: float | None
    individual: np.ndarray | None
    rows: np.ndarray | None
    _axes: tuple[GridAxis, ...]
    _quantity: Quantity
    _bounds: Bounds
    #: Precedes the quantity's label.
    _prefix: str

    @property
    def grid(self) -> Any:
        """The points of a curve as an array, or those of a surface as a pair. NaN is missing."""
        points = tuple(axis.points for axis in self._axes)
        return points if len(points) > 1 else points[0]

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The one or two columns."""
        return tuple(axis.name for axis in self._axes)

    @property
    def output_names(self) -> tuple[str, ...]:
        """A name for each entry of one row's estimate."""
        return self._quantity.output_names

    @property
    def lower(self) -> np.ndarray | None:
        """The lower edge of the confidence band, if there is one."""
        return (estimate := self._make_estimate()) and estimate.lower

    @property
    def upper(self) -> np.ndarray | None:
        """The upper edge of the confidence band, if there is one."""
        return (estimate := self._make_estimate()) and estimate.upper

    def plot(self, ax: Any = None, *, output: Any = None) -> Any:
        """Draw the curve with its band, some rows' curves and a rug of X, or else the surface.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw; by default a new figure.
        output : str or int, default=None
            One of `output_names`, or its index. By default the first, or the second of two classes.

        Returns
        -------
        matplotlib.axes.Axes
        """
        index = self._quantity.find_output(output)
        label = f"{self._prefix} {self._quantity.format_label(index)}"
        grid_shape = self.values.shape[: len(self._axes)]

        def select_output(array: Any) -> Any:
            if array is None:
                return None
            return array.reshape(-1, *grid_shape, len(self.output_names))[..., index]

        ax = get_or_create_axes(ax)
        values = select_output(self.values)[0]
        if len(self._axes) == 2:
            draw_surface(ax, self._axes, values, label)
            return ax
        band = None if self.std_error is None else np.array([self.lower, self.upper])
        curves = select_output(self.individual)
        draw_curve(ax, self._axes[0], values, select_output(band), curves, label)
        return ax

    def __repr__(self) -> str:
        shape = (*self.values.shape[: len(self._axes)], len(self.output_names))
        *indices, outputs = np.indices(shape).reshape(len(shape), -1)
        table: dict[str, Any] = {
            axis.name: axis.points[index] for axis, index in zip(self._axes, indices, strict=True)
        }
        if self._quantity.shape:
            table["(output)"] = np.array(self.output_names)[outputs]
        table[f"{self._prefix} {self._quantity.label}"] = self.values.ravel()
        if self.std_error is not None:
            table["(std_error)"] = self.std_error.ravel()
        return format_table(table)

    def __getstate__(self) -> dict[str, Any]:
        plain = {"_axes": list(map(vars, self._axes)), "_quantity": vars(self._quantity)}
        return make_pickle_state(fields=vars(self) | plain)

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = read_pickle_state(self, state)["fields"]
        axes = tuple(GridAxis(**axis) for axis in fields["_axes"])
        vars(self).update(fields, _axes=axes, _quantity=Quantity(**fields["_quantity"]))

    def _make_estimate(self) -> Any:
        if self.level is None:
            return None
        return Estimate(self.values, self.std_error, self.level, bounds=self._bounds)
