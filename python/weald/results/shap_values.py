"""Each column's contribution to each row's estimate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from weald._data.schema import decode_levels
from weald._model.serialization import make_pickle_state, read_pickle_state
from weald._plotting.axes import get_or_create_axes
from weald._plotting.contributions import draw_beeswarm, draw_waterfall
from weald._utils.constraints import IntRange
from weald._utils.formatting import format_number, format_table
from weald.results.quantity import Quantity


@dataclass(frozen=True, eq=False, repr=False)
class ShapValues:
    """The result of `compute_shap_values`. It prints each column's mean absolute value.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_features, ...)
        The last axes are those of one row's estimate, such as its classes.
    base_values : ndarray of shape (n_rows, ...)
        The estimate where no column is known. With a row's values, it adds up to its estimate.
    data : ndarray of shape (n_rows, n_features)
        The rows. Categories are codes, and missing values and new levels are NaN.
    feature_names : tuple of str
        In column order.
    """

    values: np.ndarray
    base_values: np.ndarray
    data: np.ndarray
    feature_names: tuple[str, ...]
    _levels: Mapping[int, Sequence[Any]]
    _unordered_columns: frozenset[int]
    _quantity: Quantity

    @property
    def output_names(self) -> tuple[str, ...]:
        """A name for each entry of one row's estimate."""
        return self._quantity.output_names

    def plot(
        self, ax: Any = None, *, output: Any = None, row: int | None = None, max_features: int = 10
    ) -> Any:
        """Draw all rows as a beeswarm, or one as a waterfall from the base value to its estimate.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw; by default a new figure.
        output : str or int, default=None
            One of `output_names`, or its index. By default the first, or the second of two classes.
        row : int, default=None
            The index of the row for a waterfall. A result of one row always draws one.
        max_features : int, default=10
            The most columns to show. The others are summed.

        Returns
        -------
        matplotlib.axes.Axes
        """
        index = self._quantity.find_output(output)
        IntRange(1).check("max_features", max_features)
        if not len(self.values):
            raise ValueError("A plot needs at least one explained row, got 0.")
        values = self.values.reshape(*self.data.shape, -1)[:, :, index]
        label = self._quantity.format_label(index)
        if row is None and len(values) > 1:
            colors = self.data.copy()
            colors[:, [j for j in self._unordered_columns if len(self._levels[j]) > 2]] = np.nan
            ax = get_or_create_axes(ax)
            draw_beeswarm(ax, values, colors, self.feature_names, label, max_features)
            return ax
        IntRange(0, len(values) - 1).check("row", row := row or 0)
        cells = list(map(_format_cell, self._decode_rows(self.data[row : row + 1])[0]))
        base_value = np.ravel(self.base_values[row])[index]
        ax = get_or_create_axes(ax)
        draw_waterfall(ax, values[row], base_value, self.feature_names, cells, label, max_features)
        return ax

    def to_shap(self) -> Any:
        """Convert the result for shap's own plots. This requires the extra `export`.

        Returns
        -------
        shap.Explanation
            Several outputs form one last axis.
        """
        import shap

        axis = (len(self.output_names),) if len(self.output_names) > 1 else ()
        leading_shape = self.values.shape[: self.values.ndim - len(self._quantity.shape)]
        return shap.Explanation(
            self.values.reshape(*leading_shape, *axis),
            self.base_values.reshape(len(self.values), *axis),
            self.data,
            display_data=self._decode_rows(self.data) if self._levels else None,
            feature_names=list(self.feature_names),
            output_names=list(self.output_names) if axis else None,
        )

    def __repr__(self) -> str:
        title = f"SHAP values of the {self._quantity.label}, for {len(self.values):,} rows"
        if not len(self.values):
            return title
        sizes = np.abs(self.values).reshape(*self.data.shape, -1).mean(axis=(0, 2))
        order = np.argsort(-sizes, kind="stable")
        table = {"column": [self.feature_names[j] for j in order], "mean |value|": sizes[order]}
        return f"{title}\n{format_table(table)}"

    def __getstate__(self) -> dict[str, Any]:
        return make_pickle_state(fields=vars(self) | {"_quantity": vars(self._quantity)})

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = read_pickle_state(self, state)["fields"]
        vars(self).update(fields, _quantity=Quantity(**fields["_quantity"]))

    def _decode_rows(self, rows: np.ndarray) -> np.ndarray:
        cells = rows.astype(object)
        for column, levels in self._levels.items():
            cells[:, column] = decode_levels(rows[:, column], levels)
        return cells


def _format_cell(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return "missing" if np.isnan(value) else format_number(value)
