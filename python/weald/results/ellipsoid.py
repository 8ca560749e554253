"""The joint confidence region of a vector estimate."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from weald._data.sources import as_array
from weald._utils.formatting import format_table

_MIN_EIGENVALUE = 1e-12  # A smaller eigenvalue of a correlation matrix is rounding error.


@dataclass(frozen=True, eq=False, repr=False)
class Ellipsoid:
    """For each row, a vector estimate with its covariance and its confidence region.

    Attributes
    ----------
    estimate : ndarray of shape (n_rows, k)
        The centres.
    covariance : ndarray of shape (n_rows, k, k)
        The covariance of each estimate over training samples, plus any allowance for its bias.
    level : float
        The confidence level of each region.
    """

    estimate: np.ndarray
    covariance: np.ndarray
    level: float = 0.95

    @property
    def std_error(self) -> np.ndarray:
        """The standard error of each entry of `estimate`."""
        return np.sqrt(np.diagonal(self.covariance, axis1=1, axis2=2))

    def p_value(self, points: Any) -> np.ndarray:
        """Test that each row's true vector is a given point, by Wald's χ² statistic.

        Entries that are constant, or that follow from the others, add no degree of freedom.

        Parameters
        ----------
        points : array-like of shape (k,) or (n_rows, k)
            One point for all rows, or one for each.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        values = as_array(points, "points")
        shapes = self.estimate.shape[1:], self.estimate.shape
        if values.dtype.kind not in "biuf" or values.shape not in shapes:
            raise ValueError(
                f"points must be numbers of shape {shapes[0]} or {shapes[1]}, "
                f"got {values.dtype} of shape {values.shape}."
            )
        scales, variances, axes = compute_principal_axes(self.covariance)
        offsets = (values - self.estimate) / scales
        projections = np.einsum("rjk,rj->rk", axes, offsets)
        is_free = variances > 0
        squares = projections**2 / np.where(is_free, variances, _MIN_EIGENVALUE)
        p_values = scipy.special.chdtrc(is_free.sum(axis=1).clip(min=1), squares.sum(axis=1))
        is_missing = np.isnan(self.covariance[:, 0, 0])
        return np.where(is_missing, np.nan, p_values)

    def contains(self, points: Any) -> np.ndarray:
        """Test whether each row's region contains a point.

        Parameters
        ----------
        points : array-like of shape (k,) or (n_rows, k)
            One point for all rows, or one for each.

        Returns
        -------
        ndarray of bool, of shape (n_rows,)
        """
        return self.p_value(points) >= 1 - self.level

    def outline(self, n_points: int = 100) -> np.ndarray:
        """Trace the boundary of each region of two entries, to draw it.

        Parameters
        ----------
        n_points : int, default=100
            The number of points on each boundary. The last equals the first.

        Returns
        -------
        ndarray of shape (n_rows, 2, n_points)
        """
        if self.estimate.shape[1] != 2:
            raise ValueError(f"outline requires 2 entries per row, got {self.estimate.shape[1]}.")
        scales, variances, axes = compute_principal_axes(self.covariance)
        rank = (variances > 0).sum(axis=1, keepdims=True).clip(min=1)
        radii = np.sqrt(variances * scipy.special.chdtri(rank, 1 - self.level))
        angles = np.linspace(0, 2 * np.pi, n_points)
        boundary = axes * radii[:, None] @ np.array([np.cos(angles), np.sin(angles)])
        return self.estimate[..., None] + scales[..., None] * boundary

    def __repr__(self) -> str:
        rows, entries = np.indices(self.estimate.shape).reshape(2, -1)
        columns = {"estimate": self.estimate.ravel(), "std_error": self.std_error.ravel()}
        return format_table({"row": rows, "entry": entries} | columns)


def compute_principal_axes(covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each entry's scale, and the eigenvalues and eigenvectors of the scaled matrices."""
    covariances = np.nan_to_num(covariances)
    scales = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    scales = np.where(scales > 0, scales, 1)
    variances, axes = np.linalg.eigh(covariances / scales[:, None] / scales[..., None])
    return scales, np.where(variances > _MIN_EIGENVALUE, variances, 0), axes


def diagonalize_jointly(
    first: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the axes on which two stacks of covariances are diagonal, and their sum is the identity.

    Returns the diagonal of `first`, the axes as columns, and the matrix that gives a vector's
    coordinates on them. An axis on which both have no variance is zero.
    """
    scales, totals, axes = compute_principal_axes(first + second)
    roots = np.sqrt(totals)[:, None]
    whitening = axes / scales[..., None] / np.where(roots > 0, roots, np.inf)
    fractions, rotation = np.linalg.eigh(whitening.mT @ np.nan_to_num(first) @ whitening)
    basis = scales[..., None] * axes * roots @ rotation
    return fractions.clip(0, 1), basis, (whitening @ rotation).mT
