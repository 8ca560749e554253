"""Calibrated ellipsoids for several outputs at once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from weald._plotting.axes import add_legend, get_or_create_axes
from weald._utils.batching import iter_slices
from weald._utils.scaling import compute_std
from weald.results.calibration import ConformityScores, HeldOutSample, get_calibration
from weald.results.distribution_plots import check_row_index, resolve_output, resolve_outputs
from weald.results.ellipsoid import compute_principal_axes
from weald.results.responses import Responses
from weald.results.weighted_points import WeightedPoints

_SHRINKAGES = (0.01, 0.05, 0.15, 0.4, 0.8)
_SELECTION_LEVEL = 0.9
# Relative to an output's variance. It keeps the matrices of constant outputs invertible.
_RIDGE = 1e-10
# Bounds the temporary matrices, and the time between two checks for Ctrl-C.
_BLOCK_CELLS = 2**20


@dataclass(frozen=True, eq=False, repr=False)
class PredictionRegion:
    """For each row, an ellipsoid in which all outputs fall together with a given probability.

    Get one from `ConditionalDistribution.prediction_region`. Row i's region has the points y for
    which `z = (y - center[i]) / scales` satisfies `z @ inv(matrix[i]) @ z <= 1`.

    Attributes
    ----------
    center : ndarray of shape (n_rows, n_outputs)
        The conditional means.
    matrix : ndarray of shape (n_rows, n_outputs, n_outputs)
        Positive definite.
    scales : ndarray of shape (n_outputs,)
        The standard deviations of the training responses.
    level : float
        The probability.
    output_names : tuple of str or None
        The columns of y, if it had names.
    """

    center: np.ndarray
    matrix: np.ndarray
    scales: np.ndarray
    level: float
    output_names: tuple[str, ...] | None = None

    def __len__(self) -> int:
        return len(self.center)

    def __repr__(self) -> str:
        return f"PredictionRegion(rows={len(self)}, outputs={len(self.scales)}, level={self.level})"

    @property
    def log_volume(self) -> np.ndarray:
        """The natural logarithm of each region's volume, in the units of the outputs."""
        half_dimension = len(self.scales) / 2
        unit_ball = half_dimension * np.log(np.pi) - scipy.special.gammaln(half_dimension + 1)
        with np.errstate(invalid="ignore"):
            log_determinants = np.linalg.slogdet(self.matrix)[1]
        return unit_ball + log_determinants / 2 + np.log(self.scales).sum()

    def contains(self, y: Any) -> np.ndarray:
        """Test whether each row's region contains its response.

        Parameters
        ----------
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            One response for each row. The columns of a data frame are matched by name.

        Returns
        -------
        ndarray of bool, of shape (n_rows,)
            False for a row that no tree can predict.
        """
        residuals = (self._responses.check_points(y, len(self), "y") - self.center) / self.scales
        is_inside = np.empty(len(self), dtype=bool)
        for rows in iter_slices(len(self), _BLOCK_CELLS // len(self.scales) ** 2):
            is_inside[rows] = _compute_squared_distances(residuals[rows], self.matrix[rows]) <= 1
        return is_inside

    def plot(self, row: int = 0, outputs: Any = None, *, ax: Any = None) -> Any:
        """Draw one row's region, projected on two outputs. Needs the `plot` extra.

        Parameters
        ----------
        row : int, default=0
            The row.
        outputs : pair of int or str, default=None
            The outputs; by default the first two. A single output is drawn as a line.
        ax : matplotlib.axes.Axes, default=None
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        row = check_row_index(row, len(self))
        if np.isnan(self.center[row]).any():
            raise ValueError(f"Row {row} has no region, because no tree can predict it.")
        if outputs is None and len(self.scales) == 1:
            columns, labels = [0], [resolve_output(self._responses, 0)[1], ""]
        else:
            pair = (0, 1) if outputs is None else outputs
            columns, labels = resolve_outputs(self._responses, pair, 2)
        scales, variances, axes = compute_principal_axes(
            self.matrix[np.ix_([row], columns, columns)]
        )
        angles = np.linspace(0, 2 * np.pi, 201)
        circle = np.array([np.cos(angles), np.sin(angles)])[: len(columns)]
        center, boundary = np.zeros((2, 1)), np.zeros((2, len(angles)))
        center[: len(columns), 0] = self.center[row, columns]
        boundary[: len(columns)] = (self.scales[columns] * scales).T * (
            axes[0] * np.sqrt(variances) @ circle
        )
        ax = get_or_create_axes(ax)
        (line,) = ax.plot(*center + boundary, label=f"{100 * self.level:g}% prediction region")
        ax.fill(*center + boundary, color=line.get_color(), alpha=0.15, linewidth=0)
        ax.plot(*center, "+", color=line.get_color(), markersize=12)
        ax.set(xlabel=labels[0], ylabel=labels[1])
        if len(columns) == 1:
            ax.set_yticks([])
        add_legend(ax)
        return ax

    @property
    def _responses(self) -> Responses:
        return Responses(self.center[:0], False, self.output_names)


def compute_prediction_region(points: WeightedPoints, level: float) -> PredictionRegion:
    """Return ellipsoids that cover held-out rows at the level."""
    output_count = points.responses.output_count
    calibration = get_calibration(points, _calibrate_region)
    if calibration is None:
        scales = compute_std(points.responses.matrix)
        shape, scores, is_in_bag = _RegionShape(scales, np.eye(output_count)), None, True
    else:
        shape, scores, is_in_bag = calibration
    threshold = max(scores.find_threshold(level), _RIDGE) if scores else 0
    if is_in_bag:  # The scores are too small, so the region must contain the normal ellipsoid.
        threshold = max(
            threshold, scipy.special.chdtri(output_count, 1 - level) / (1 - shape.shrinkage)
        )
    matrices = np.empty((len(points), output_count, output_count))
    for rows, covariances in _iter_covariances(points, shape.scales):
        matrices[rows] = threshold * shape.compute_matrices(covariances)
    means = points.compute_means()
    return PredictionRegion(means, matrices, shape.scales, level, points.responses.names)


@dataclass(frozen=True, eq=False)
class _RegionShape:
    """Shrinks each row's covariance, which may be singular, towards that of all residuals."""

    scales: np.ndarray
    #: The second moments of the held-out residuals, in units of `scales`.
    pooled: np.ndarray
    shrinkage: float = _SHRINKAGES[0]
    #: The factor of the off-diagonal entries of `pooled`, which is singular with many outputs.
    correlation_factor: float = 1

    def compute_matrices(self, covariances: np.ndarray) -> np.ndarray:
        identity = np.eye(len(self.scales))
        pooled = self.pooled * np.maximum(identity, self.correlation_factor)
        matrices = (1 - self.shrinkage) * covariances + self.shrinkage * pooled
        return matrices + _RIDGE * identity * (1 + matrices)


def _calibrate_region(sample: HeldOutSample) -> tuple[_RegionShape, ConformityScores, bool]:
    """Select the shrinkage whose calibrated regions have the smallest held-out log volume."""
    points, weights = sample.points, sample.weights
    scales = compute_std(points.responses.matrix)
    residuals = (sample.observed - points.compute_means()) / scales
    weighted = weights[:, None] * residuals
    output_count = len(scales)
    correlation_factor = 1 - (output_count / (output_count + len(weights))) ** 2
    base = _RegionShape(scales, weighted.T @ residuals, correlation_factor=correlation_factor)
    distances, log_determinants = np.empty((2, len(_SHRINKAGES), len(weights)))
    for rows, covariances in _iter_covariances(points, scales):
        # A row's own residual would shorten its distance, most of all with many outputs.
        pooled = base.pooled - np.einsum("ij,ik->ijk", weighted[rows], residuals[rows])
        for i, shrinkage in enumerate(_SHRINKAGES):
            shape = replace(base, pooled=pooled, shrinkage=shrinkage)
            matrices = shape.compute_matrices(covariances)
            distances[i, rows] = _compute_squared_distances(residuals[rows], matrices)
            log_determinants[i, rows] = np.linalg.slogdet(matrices)[1]
    candidates = [ConformityScores(scores, sample) for scores in distances]
    thresholds = np.array([scores.find_threshold(_SELECTION_LEVEL) for scores in candidates])
    losses = log_determinants @ weights + output_count * np.log(thresholds.clip(min=_RIDGE))
    best = int(losses.argmin())
    return replace(base, shrinkage=_SHRINKAGES[best]), candidates[best], sample.is_in_bag


def _iter_covariances(
    points: WeightedPoints, scales: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield the covariances of `outputs / scales`, in blocks of rows."""
    for rows in iter_slices(len(points), _BLOCK_CELLS // len(scales) ** 2):
        part = points.select_rows(np.arange(rows.start, rows.stop))
        covariances, units = part.compute_scaled_covariances(diagonal_only=False)
        yield rows, covariances * np.outer(units / scales, units / scales)


def _compute_squared_distances(residuals: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        solved = np.linalg.solve(matrices, residuals[..., None])[..., 0]
        return np.abs((residuals * solved).sum(axis=1))
