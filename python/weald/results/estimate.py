"""Estimates with their standard errors and confidence intervals."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy

from weald._model.codec import register_record
from weald._model.error_array import Bounds, ErrorArray
from weald._utils.formatting import MAX_PRINTED_ROWS, format_table

_BOUND_TOLERANCE = 1e-9  # An estimate may exceed its bound by rounding error.


@register_record
@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """Estimates with standard errors and normal confidence intervals. Prints as a table.

    Attributes
    ----------
    estimate, std_error : ndarray or float
        Of one shape.
    level : float
        The confidence level of `lower` and `upper`.
    names : tuple of str or None
        A label for each entry, or for each index along the first axis.
    sampling_error : ndarray or float
        The part of `std_error` that comes from sampling alone, without smoothing bias.
    bounds : pair of ndarray or float, or None
        The smallest and the largest possible value, to which `lower` and `upper` are clipped.

    Notes
    -----
    The standard errors that a forest returns, and their slices, supply the defaults of
    `sampling_error` and `bounds`. For any others, they are `std_error` and None.
    """

    estimate: Any
    std_error: Any
    level: float = 0.95
    names: tuple[str, ...] | None = None
    sampling_error: Any = field(default=None, kw_only=True)
    bounds: Bounds | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        sampling_error, bounds = self.std_error, None
        if isinstance(self.std_error, ErrorArray):
            if self.std_error.details is not None:
                sampling_error, lower, upper = self.std_error.details
                bounds = _select_bounds(self.estimate, lower, upper)
            vars(self)["std_error"] = np.asarray(self.std_error)
        if self.sampling_error is None:
            vars(self)["sampling_error"] = sampling_error
        if self.bounds is None:
            vars(self)["bounds"] = bounds

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()  # Format 1 has no `sampling_error`.

    @property
    def lower(self) -> Any:
        """The lower bound of each interval."""
        return self._clip_to_bounds(self.estimate - self._compute_margin())

    @property
    def upper(self) -> Any:
        """The upper bound of each interval."""
        return self._clip_to_bounds(self.estimate + self._compute_margin())

    def __repr__(self) -> str:
        indices = np.ndindex(np.shape(self.estimate))
        labels = [
            self._format_label(index)
            for index, _ in zip(indices, range(MAX_PRINTED_ROWS), strict=False)
        ]
        columns = self._get_columns()
        table: dict[str, Any] = {"": labels} if any(labels) else {}
        return format_table(table | {name: np.ravel(part) for name, part in columns.items()})

    def _get_columns(self) -> dict[str, Any]:
        percent = f"{100 * self.level:g}%"
        return {
            "estimate": self.estimate,
            "std_error": self.std_error,
            f"lower {percent}": self.lower,
            f"upper {percent}": self.upper,
        }

    def _compute_margin(self) -> Any:
        return scipy.special.ndtri((1 + self.level) / 2) * self.std_error

    def _clip_to_bounds(self, limits: Any) -> Any:
        return limits if self.bounds is None else np.clip(limits, *self.bounds)

    def _format_label(self, index: tuple[int, ...]) -> str:
        shape = np.shape(self.estimate)
        if self.names and len(shape) > 1 and len(self.names) == np.prod(shape):
            return self.names[np.ravel_multi_index(index, shape)]
        parts = list(map(str, index))
        if self.names:
            parts[:1] = [self.names[index[0] if index else 0]]
        return ", ".join(parts)


def _select_bounds(estimate: Any, lower: np.ndarray, upper: np.ndarray) -> Bounds | None:
    """Return the bounds, unless all are infinite or `estimate` is of another quantity."""
    if np.shape(estimate) != lower.shape or not np.isfinite(lower).any():
        return None
    values = np.asarray(estimate)
    is_outside = (values < lower - _BOUND_TOLERANCE) | (values > upper + _BOUND_TOLERANCE)
    return None if is_outside.any() else (lower, upper)
