"""Tree weights that minimize the estimated squared error of a forest."""

import numpy as np

_MAX_ITERATIONS = 20_000
_TOLERANCE = 1e-9
# Duplicate trees give eigenvalues of 0, which have no reciprocal.
_MIN_EIGENVALUE = 1e-12


def shrink_covariance(covariance: np.ndarray, degrees_of_freedom: int) -> np.ndarray:
    """Apply quadratic-inverse shrinkage (Ledoit and Wolf 2022) to a sample covariance."""
    size = len(covariance)
    values, vectors = np.linalg.eigh(covariance)
    if values[-1] <= 0:
        return np.zeros_like(covariance)
    ratio = size / degrees_of_freedom
    rank = min(size, degrees_of_freedom)
    inverses = 1 / np.maximum(values[-rank:] / values[-1], _MIN_EIGENVALUE)
    bandwidth = (min(ratio, 1 / ratio) ** 2 / size) ** 0.35
    gaps = 1 - inverses[:, None] / inverses
    theta = np.mean(gaps / (gaps**2 + bandwidth**2), axis=1)
    modulus = theta**2 + np.mean(bandwidth / (gaps**2 + bandwidth**2), axis=1) ** 2
    if size <= degrees_of_freedom:
        factors = (1 - ratio) ** 2 + 2 * ratio * (1 - ratio) * theta + ratio**2 * modulus
        shrunk = 1 / (inverses * factors)
    else:
        null = np.full(size - degrees_of_freedom, 1 / ((ratio - 1) * inverses.mean()))
        shrunk = np.r_[null, 1 / (inverses * modulus)]
    return (vectors * (shrunk * np.trace(covariance) / shrunk.sum())) @ vectors.T


def minimize_risk(risk: np.ndarray, leverage: float) -> np.ndarray:
    """Minimize v' risk v over the v that sum to 1 and whose L1 norm is at most `leverage`."""
    weights = lookahead = np.full(len(risk), 1 / len(risk))
    # Steps preserve the sum, so the error that is common to all trees does not limit the step size.
    centred = risk - risk.mean(axis=0)
    curvature = np.linalg.eigvalsh(centred - centred.mean(axis=1, keepdims=True))[-1]
    if curvature <= _MIN_EIGENVALUE * np.trace(risk):
        return weights
    step_count = 0
    for _ in range(_MAX_ITERATIONS):
        updated = _project_onto_constraints(lookahead - centred @ lookahead / curvature, leverage)
        if np.abs(updated - lookahead).sum() <= _TOLERANCE:
            break
        # Restart the momentum when it opposes the gradient.
        step = updated - weights
        step_count = 0 if (lookahead - updated) @ step > 0 else step_count + 1
        weights, lookahead = updated, updated + step_count / (step_count + 3) * step
    return updated


def _project_onto_constraints(weights: np.ndarray, leverage: float) -> np.ndarray:
    weights = weights + (1 - weights.sum()) / len(weights)
    if np.abs(weights).sum() <= leverage:
        return weights
    positive = _project_onto_simplex(weights, (leverage + 1) / 2)
    return positive - _project_onto_simplex(-weights, (leverage - 1) / 2)


def _project_onto_simplex(values: np.ndarray, total: float) -> np.ndarray:
    thresholds = (np.cumsum(np.sort(values)[::-1]) - total) / np.arange(1, len(values) + 1)
    return np.maximum(values - thresholds.max(), 0)
