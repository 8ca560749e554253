"""The functions of `transform`, for points that differ from one query row to another."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np

from weald._data.sources import as_array

_SAMPLE_PROBE_SIZE = 256
_EXTREME_PROBE_SIZE = 3
# Vectorized arithmetic, perhaps in single precision, may round a row differently in another batch.
_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Transformation:
    """A user's function of points, applied to the result of the `previous` one."""

    function: Callable[[np.ndarray], Any]
    #: Whether the function takes its points without an output axis.
    takes_1d: bool
    previous: Transformation | None = None

    def apply(self, points: np.ndarray) -> np.ndarray:
        """Return the finite values of all functions in turn, with a row for each point."""
        if self.previous is not None:
            points = self.previous.apply(points)
        values = self._evaluate(points)
        if not np.isfinite(values).all():
            row, output = np.argwhere(~np.isfinite(values))[0]
            point = points[row, 0] if self.takes_1d else points[row]
            raise ValueError(
                f"f must be finite, got {values[row, output]} at the point {point.tolist()}. The "
                "points of this distribution are shifted, so each output can take any value in "
                "its training range. Define f there, or use DistributionalForest(centering=False)."
            )
        return values

    def is_row_wise(self, points: np.ndarray, values: np.ndarray) -> bool:
        """Return whether subsets of `points` get the `values` that they had among all points."""
        count = len(points)
        sample_size = min(_SAMPLE_PROBE_SIZE, (count + 1) // 2)
        sample = np.random.default_rng(0).choice(count, sample_size, replace=False)
        # A sample has nearly the same mean and quantiles as all points, but their extremes do not.
        size = min(_EXTREME_PROBE_SIZE, sample_size)
        order = np.argpartition(values[:, 0], [size - 1, count - size])
        magnitudes: np.ndarray = np.abs(values.take(sample, axis=0))
        typical: np.ndarray = np.quantile(magnitudes, 0.5, axis=0, method="lower")
        for rows in sample, order[:size], order[-size:]:
            expected = values[rows]
            try:
                actual = self._evaluate(points[rows])
            except Exception:  # For example, it combines the points with an array of all rows.
                return False
            margins = _TOLERANCE * np.maximum(np.abs(expected), typical)
            if actual.shape != expected.shape or not (np.abs(actual - expected) <= margins).all():
                return False
        return True

    def ignores_outputs(self, points: np.ndarray, values: np.ndarray, mask: np.ndarray) -> bool:
        """Return whether `apply(points)` stays at `values` when the outputs in `mask` change."""
        # A constant may be the indicator of an event that only shifted points reach.
        if mask.all() or (values == values[0]).all(axis=0).any():
            return False
        shuffled = np.random.default_rng(0).permuted(points, axis=0)
        try:
            return all(
                np.array_equal(self.apply(np.where(mask, changed, points)), values)
                for changed in (shuffled, points.min(axis=0), points.max(axis=0))
            )
        except Exception:
            return False

    def freeze(self) -> Transformation:
        """Return a copy that ignores later changes to the variables that the function reads."""
        try:
            function = pickle.loads(cloudpickle.dumps(self.function))
        except Exception:  # It refers to an object that cannot be copied, such as a connection.
            return self
        return Transformation(function, self.takes_1d, self.previous)

    def to_state(self) -> dict[str, Any]:
        """Return what is pickled. The keys are part of format 2."""
        return {
            "function": cloudpickle.dumps(self.function),
            "takes_1d": self.takes_1d,
            "previous": self.previous and self.previous.to_state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Transformation:
        """Restore the result of `to_state`."""
        previous = state["previous"] and cls.from_state(state["previous"])
        return cls(pickle.loads(state["function"]), state["takes_1d"], previous)

    def _evaluate(self, points: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            result = self.function(points[:, 0].copy() if self.takes_1d else points.copy())
        values = as_array(result, "The result of f").astype(np.float64, copy=False)
        return values.reshape(len(points), -1)
