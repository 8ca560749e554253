"""Calibrated prediction intervals, from a nested family of intervals for each row."""

from dataclasses import dataclass, replace

import numpy as np

from weald import _core
from weald._utils.batching import iter_slices
from weald.results.calibration import ConformityScores, HeldOutSample, get_calibration
from weald.results.weighted_points import WeightedPoints

_TAILS = np.array([0.5, 0.4, 0.3, 0.2, 0.15, 0.1, 0.075, 0.05, 0.025, 0.01])
_LEVELS = np.concatenate([_TAILS[::-1], 1 - _TAILS[1:]])
_MEDIAN_INDEX = len(_TAILS) - 1
# The mean of the quantiles at 0.1, 0.3, 0.5, 0.7 and 0.9 is a center that outliers do not move.
_CENTER_INDICES = _MEDIAN_INDEX + np.array([-5, -2, 0, 2, 5])
_SHRINKAGES = (0, 0.1, 0.2, 0.35, 0.6, 0.85)
_SELECTION_LEVELS = (0.8, 0.9, 0.95)
# The fraction of unique values estimates the probability that a new response is a new value.
_MAX_UNIQUE_FRACTION = 0.05
_BLOCK_CELLS = 2**22


def compute_plain_intervals(points: WeightedPoints, level: float) -> np.ndarray:
    """Return the central quantiles, as rows × outputs × 2."""
    tail = (1 - level) / 2
    return points.compute_on_grid(_core.compute_quantiles, np.array([tail, 1 - tail]))


def compute_calibrated_intervals(points: WeightedPoints, level: float) -> np.ndarray:
    """Return intervals that cover held-out rows at the level, as rows × outputs × 2."""
    calibration = get_calibration(points, _calibrate_intervals)
    if calibration is None:
        return compute_plain_intervals(points, level)
    outputs, is_in_bag = calibration
    intervals = np.empty((len(points), len(outputs), 2))
    for rows in iter_slices(len(points), _BLOCK_CELLS // (len(outputs) * len(_LEVELS))):
        is_whole = rows.stop - rows.start == len(points)
        part = points if is_whole else points.select_rows(np.arange(rows.start, rows.stop))
        quantiles = part.compute_on_grid(_core.compute_quantiles, _LEVELS)
        for k, (family, scores) in enumerate(outputs):
            knots = family.compute_knots(quantiles[:, k])
            intervals[rows, k] = family.compute_bounds(knots, scores.find_threshold(level)).T
    if is_in_bag:  # The scores are too small, so they may only widen the intervals.
        both = np.concatenate([intervals, compute_plain_intervals(points, level)], axis=-1)
        return np.sort(both, axis=-1).take([0, 3], axis=-1)
    return intervals


@dataclass(frozen=True, eq=False)
class _Support:
    """The values that one output can take."""

    #: All of them if the output is discrete, and otherwise the smallest and the largest.
    values: np.ndarray
    is_discrete: bool
    is_integer: bool

    @classmethod
    def from_responses(cls, y: np.ndarray) -> _Support:
        values, counts = np.unique(y, return_counts=True)
        is_discrete = bool(np.count_nonzero(counts == 1) <= _MAX_UNIQUE_FRACTION * len(y))
        is_integer = np.array_equal(values, np.floor(values))
        return cls(values if is_discrete else values[[0, -1]], is_discrete, is_integer)

    def find_neighbors(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the nearest possible values below and above each value. NaN remains NaN."""
        y = y.clip(self.values[0], self.values[-1])
        if not self.is_discrete:
            return (np.floor(y), np.ceil(y)) if self.is_integer else (y, y)
        index = np.searchsorted(self.values[:-1], y)
        previous, following = self.values.take(index - 1), self.values.take(index)
        above = np.where(np.isnan(y), y, following)
        return np.where(above > y, previous, above), above

    def find_nearest(self, y: np.ndarray) -> np.ndarray:
        below, above = self.find_neighbors(y)
        return np.where(y - below <= above - y, below, above)


@dataclass(frozen=True, eq=False)
class _IntervalFamily:
    """Nested intervals for one output. A response's score is the index of the first that holds it.

    The intervals at whole indices are a row's central quantiles, shrunk towards its center plus the
    quantiles of all held-out residuals. That steadies the tails, and gives a width to a row whose
    weight is on one point. Between and beyond these knots, the bounds are linear in the index.
    """

    support: _Support
    residual_quantiles: np.ndarray
    #: Positive.
    typical_residual: float
    shrinkage: float = 0

    def compute_knots(self, quantiles: np.ndarray) -> np.ndarray:
        """Return 2 × rows × knots: the negated lower bounds and the upper bounds, ascending."""
        pooled = _compute_centers(quantiles)[:, None] + self.residual_quantiles
        shrunk = quantiles + self.shrinkage * (pooled - quantiles)
        knots = np.stack([-shrunk[:, _MEDIAN_INDEX::-1], shrunk[:, _MEDIAN_INDEX:]])
        last = knots[..., -1:]
        step = 0.1 * (last[0] + last[1] + self.typical_residual)
        return np.concatenate([knots, last + step], axis=2)

    def compute_scores(self, knots: np.ndarray, y: np.ndarray) -> np.ndarray:
        medians = knots[1, :, 0]
        (lower, upper), is_above = knots, y > medians
        side = np.where(is_above.reshape(-1, 1), upper, lower)
        values = np.where(is_above, y, -y)
        indices = np.count_nonzero(side[:, 1:-1] < values[:, None], axis=1)
        start, end = np.take_along_axis(side, indices[:, None] + [0, 1], axis=1).T
        with np.errstate(over="ignore"):
            scores = indices + (values - start) / np.where(end > start, end - start, np.inf)
        return np.where(y == self.support.find_nearest(medians), 0, scores.clip(max=1e100))

    def compute_bounds(self, knots: np.ndarray, score: float) -> np.ndarray:
        """Return the range of the possible values with at most that score, as 2 × rows."""
        index = min(int(score), knots.shape[2] - 2)
        start, end = knots[..., index], knots[..., index + 1]
        with np.errstate(over="ignore"):
            negated_lower, upper = start + (score - index) * (end - start)
        medians = self.support.find_nearest(knots[1, :, 0])
        lower = np.minimum(self.support.find_neighbors(-negated_lower)[1], medians)
        # Adding zero turns -0 into 0.
        return np.stack([lower, np.maximum(self.support.find_neighbors(upper)[0], medians)]) + 0.0


type _OutputCalibration = tuple[_IntervalFamily, ConformityScores]


def _calibrate_intervals(sample: HeldOutSample) -> tuple[list[_OutputCalibration], bool]:
    points = sample.points
    quantiles = points.compute_on_grid(_core.compute_quantiles, _LEVELS)
    kept_mask = points.model.kept_mask
    outputs = [
        _calibrate_output(
            sample, quantiles[:, k], sample.observed[:, k], _Support.from_responses(y[kept_mask])
        )
        for k, y in enumerate(points.responses.matrix.T)
    ]
    return outputs, sample.is_in_bag


def _calibrate_output(
    sample: HeldOutSample, quantiles: np.ndarray, y: np.ndarray, support: _Support
) -> _OutputCalibration:
    """Select the shrinkage whose calibrated intervals have the lowest held-out interval score."""
    residuals = y - _compute_centers(quantiles)
    typical_residual = np.median(np.abs(residuals[residuals != 0])) if residuals.any() else 1
    base = _IntervalFamily(
        support, sample.compute_quantiles(residuals, _LEVELS), float(typical_residual)
    )
    # Beyond these limits, a fill value such as 1e20 would decide the selection.
    tails = sample.compute_quantiles(y, _LEVELS[[0, -1]])
    limits = tails + np.ptp(tails) * np.array([-10, 10])
    clipped = y.clip(*limits)
    candidates, losses = [], []
    for shrinkage in _SHRINKAGES:
        family = replace(base, shrinkage=shrinkage)
        knots = family.compute_knots(quantiles)
        scores = ConformityScores(family.compute_scores(knots, y), sample)
        loss = 0.0
        for level in _SELECTION_LEVELS:
            lower, upper = family.compute_bounds(knots, scores.find_threshold(level)).clip(*limits)
            misses = np.abs(clipped - clipped.clip(lower, upper))
            loss += sample.weights @ ((1 - level) * (upper - lower) + 2 * misses)
        candidates.append((family, scores))
        losses.append(loss)
    return candidates[int(np.argmin(losses))]


def _compute_centers(quantiles: np.ndarray) -> np.ndarray:
    # Differences from the median make the center of a constant exact.
    medians = quantiles[:, _MEDIAN_INDEX]
    return medians + sum(quantiles[:, i] - medians for i in _CENTER_INDICES) / len(_CENTER_INDICES)
