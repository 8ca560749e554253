"""The explicit points and weights of some query rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from weald import _core


@dataclass(frozen=True, eq=False)
class PointBlock:
    """Query row `rows[i]` has the points and weights from `starts[i]` up to `starts[i + 1]`."""

    rows: np.ndarray
    #: Strictly ascending, so each row has a point.
    starts: np.ndarray
    points: np.ndarray
    weights: np.ndarray

    def iter_rows(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield the index, the points and the weights of each row."""
        for row, start, stop in zip(self.rows, self.starts[:-1], self.starts[1:], strict=True):
            yield row, self.points[start:stop], self.weights[start:stop]

    def average_columns(self, columns: np.ndarray) -> np.ndarray:
        """Return the weighted means of columns that have a row for each point."""
        return sparse.csr_array((self.weights, np.arange(len(columns)), self.starts)) @ columns

    def compute_means(self) -> np.ndarray:
        """Return the means. Rounding moves none outside the range of its points."""
        lower = np.minimum.reduceat(self.points, self.starts[:-1])
        upper = np.maximum.reduceat(self.points, self.starts[:-1])
        return self.average_columns(self.points).clip(lower, upper)

    def make_model(self, context: _core.Context) -> tuple[_core.Model, _core.Query]:
        """Return a model and a query that have these distributions, for the core's collectors."""
        model = _core.make_point_model(self.starts, self.weights, self.points, context)
        return model, _core.Query(np.arange(len(self.rows))[:, None])
