"""The ridge regression whose fitted values are further predictors of a column's forest."""

import numpy as np

_PENALTIES = 4.0 ** np.arange(-7, 8)
# The forest sees in-sample scores, so they must not fit much of the noise.
_MAX_DEGREES_PER_ROW = 0.2
# With multiples of this, the scores are exact sums, and so the same in any batch of rows.
_COEFFICIENT_RESOLUTION = 2.0**-20


def fit_ridge(terms: np.ndarray, targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Return terms × targets coefficients, with the penalty of generalized cross-validation."""
    row_count = len(terms)
    fractions = np.full(row_count, 1 / row_count) if weights is None else weights / weights.sum()
    roots = np.sqrt(fractions)[:, None]
    terms, targets = ((matrix - fractions @ matrix) * roots for matrix in (terms, targets))
    eigenvalues, eigenvectors = np.linalg.eigh(terms.T @ terms)
    projections = eigenvectors.T @ (terms.T @ targets)
    inverses = 1 / (eigenvalues + _PENALTIES[:, None])
    explained = (inverses * (2 - eigenvalues * inverses)) @ np.square(projections).sum(axis=1)
    degrees_per_row = inverses @ eigenvalues / row_count
    is_allowed = degrees_per_row <= _MAX_DEGREES_PER_ROW
    is_allowed[-1] = True
    errors = (np.square(targets).sum() - explained)[is_allowed]
    best = np.argmin(errors / (1 - degrees_per_row[is_allowed]) ** 2)
    coefficients = eigenvectors @ (projections * inverses[is_allowed][best][:, None])
    return np.rint(coefficients / _COEFFICIENT_RESOLUTION) * _COEFFICIENT_RESOLUTION
