"""Divisors that keep squares from overflowing or underflowing. Powers of two divide exactly."""

import numpy as np


def compute_scale(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """Return a power of two near the largest absolute value."""
    return np.ldexp(0.5, np.frexp(np.abs(values).max(axis=axis))[1])


def compute_spread_scale(values: np.ndarray) -> np.ndarray:
    """Return a power of two near each column's spread, or 1 for a constant."""
    spread = np.abs(values - np.median(values, axis=0)).mean(axis=0)
    return np.ldexp(1.0, np.frexp(spread)[1])


def compute_std(matrix: np.ndarray) -> np.ndarray:
    """Return each column's standard deviation. A constant column gets its `compute_scale`."""
    scales = compute_scale(matrix, axis=0)
    deviations = (matrix / scales - matrix[0] / scales).std(axis=0)
    return np.where(deviations > 0, deviations, 1) * scales
