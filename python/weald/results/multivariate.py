"""Hotelling's statistic and optimal transport, for distributions of several outputs."""

import numpy as np

from weald._utils.batching import iter_slices
from weald._utils.runtime import call_interruptibly
from weald.results.ellipsoid import compute_principal_axes

# Bounds the arithmetic of one NumPy or SciPy call, because Ctrl-C is handled only between calls.
_OPERATIONS_PER_CALL = 2**22
# A transport problem with at most this many points on its two sides takes milliseconds.
_MAX_INLINE_POINTS = 800


def compute_hotelling_scores(
    residuals: np.ndarray, covariances: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Return Hotelling's prediction statistic for each row, given biased weighted covariances."""
    scores = np.empty(len(residuals))
    for rows in iter_slices(len(scores), _OPERATIONS_PER_CALL // (residuals.shape[1] + 4) ** 3):
        scores[rows] = _compute_hotelling_batch(residuals[rows], covariances[rows], sizes[rows])
    return scores


def _compute_hotelling_batch(
    residuals: np.ndarray, covariances: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    output_count = residuals.shape[1]
    scales, variances, axes = compute_principal_axes(covariances)
    projections = np.einsum("ijk,ij->ik", axes, residuals / scales)
    distances = (projections**2 / np.where(variances > 0, variances, np.nan)).sum(axis=1)
    n = np.where(sizes > output_count, sizes, np.nan)
    # The unbiased covariance is n / (n - 1) times the biased one, which cancels in the F factor.
    return distances * (n - output_count) / (output_count * (n + 1))


def compute_vector_quantiles(
    reference: np.ndarray, points: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the mean of the points that the optimal plan sends to each reference point."""
    import ot

    def solve_transport() -> np.ndarray:
        # The plan does not depend on either side's origin or scale, but the solver's accuracy does.
        cost = -_scale_to_unit_cube(reference) @ _scale_to_unit_cube(points).T
        mass = np.full(len(reference), 1 / len(reference))
        plan = ot.emd(mass, weights, cost - cost.min(), numItermax=2**31 - 1)
        return plan / plan.sum(axis=1, keepdims=True) @ points

    is_small = len(reference) + len(points) <= _MAX_INLINE_POINTS
    return solve_transport() if is_small else call_interruptibly(solve_transport)


def _scale_to_unit_cube(points: np.ndarray) -> np.ndarray:
    centered = points - points[0]
    return centered / (np.abs(centered).max() or 1)
