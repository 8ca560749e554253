"""The array in which the standard errors of rows are returned."""

from typing import Any

import numpy as np

#: The smallest and the largest value of a quantity. Each broadcasts to the shape of its estimates.
type Bounds = tuple[Any, Any]

UNBOUNDED: Bounds = (-np.inf, np.inf)
PROBABILITY_BOUNDS: Bounds = (0.0, 1.0)


class ErrorArray(np.ndarray):
    """Standard errors, with the facts that `Estimate(estimate, std_error)` reads from them.

    Indexing keeps those facts. Any other operation may change the quantity, so it drops them.
    """

    #: The sampling errors, the lower bounds and the upper bounds, in the shape of this array.
    details: tuple[np.ndarray, ...] | None = None

    @classmethod
    def from_parts(
        cls, std_errors: np.ndarray, sampling_errors: np.ndarray, bounds: Bounds
    ) -> ErrorArray:
        """Return a view of `std_errors` with the details."""
        result = std_errors.view(cls)
        result.details = (sampling_errors, *(np.broadcast_to(b, result.shape) for b in bounds))
        return result

    def __getitem__(self, index: Any) -> Any:
        result = super().__getitem__(index)
        if self.details is not None and isinstance(result, ErrorArray):
            result.details = tuple(part[index] for part in self.details)
        return result

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if array is self:  # an operation in place
            self.details = None
            return self
        return array[()] if return_scalar else np.asarray(array)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def find_indicator_bounds(responses: np.ndarray) -> Bounds:
    """Return the bounds of each column's mean, which is a probability if the column is 0 or 1."""

    def is_indicator(rows: np.ndarray) -> np.ndarray:
        return ((rows == 0) | (rows == 1)).all(axis=0)

    # The first rows usually decide it, and then the cost does not grow with the training rows.
    mask = is_indicator(responses[:64])
    if mask.any():
        mask = is_indicator(responses)
    return np.where(mask, 0, -np.inf), np.where(mask, 1, np.inf)
