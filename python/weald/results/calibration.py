"""Held-out training rows and their conformity scores, which calibrate intervals and regions."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from weald import _core
from weald._model.cache import get_cached
from weald._model.capabilities import Capability
from weald._model.oob_sample import draw_priority_sample
from weald._model.queries import make_held_out_query, select_rows
from weald._utils.warnings import warn
from weald.results.weighted_points import WeightedPoints

# They estimate a coverage of 90% with a standard error of half a point.
_MAX_ROWS = 4000


@dataclass(frozen=True, eq=False)
class HeldOutSample:
    """Training rows, each with a distribution that omits its own cluster."""

    points: WeightedPoints
    observed: np.ndarray
    #: They sum to 1, and represent the weights of all training rows.
    weights: np.ndarray
    #: Each row's cluster, counted from 0.
    units: np.ndarray
    #: Whether the rows influenced the splits, so that their scores are too small.
    is_in_bag: bool

    def compute_quantiles(self, values: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Return weighted quantiles of one value for each row."""
        return np.quantile(values, levels, weights=self.weights, method="inverted_cdf")


class ConformityScores:
    """The weighted distribution of the scores of held-out rows. A lower score conforms better."""

    def __init__(self, scores: np.ndarray, sample: HeldOutSample) -> None:
        self._scores, indices = np.unique(scores, return_inverse=True)
        masses = np.bincount(indices, sample.weights)
        self._cumulative = masses.cumsum()
        midranks = self._cumulative - masses / 2 - 0.5
        self._size = _estimate_effective_size(midranks[indices], sample)

    def find_threshold(self, level: float) -> float:
        """Return the score that a new row stays below with probability `level`.

        For n equal weights it has the rank ceil(level * (n + 1)), or n if that is larger.
        """
        index = np.searchsorted(self._cumulative[:-1], level * (1 + 1 / self._size) - 1e-12)
        # Rows that tie with the threshold must stay inside after rounding.
        return float(self._scores[index]) * (1 + 1e-9)


def draw_held_out_sample(
    points: WeightedPoints, oob_query: _core.Query | None = None
) -> HeldOutSample | None:
    """Return a bounded sample of the model's training rows, or None if none can be held out.

    `oob_query` has the whole training table, and serves if the model stores no out-of-bag leaves.
    """
    model = points.model
    forest = model if Capability.WEIGHTS in model.capabilities else model.components[1]
    masses, has_leaf, is_in_bag = forest.summarize_held_out_rows(points.context)
    if has_leaf.any():
        oob_query = None
    elif oob_query is not None:
        has_leaf = model.oob_mask
    rows = np.flatnonzero(has_leaf & (masses > 0))
    if not len(rows):
        return None
    weights = _redistribute_weight(masses[rows], masses[~has_leaf].sum())
    if len(rows) > _MAX_ROWS:
        indices, weights = draw_priority_sample(weights, _MAX_ROWS)
        rows = rows[indices]
    query = make_held_out_query(model, rows) if oob_query is None else select_rows(oob_query, rows)
    units = model.row_units[rows] if len(model.row_units) else rows
    return HeldOutSample(
        replace(points, query=query),
        points.responses.matrix[rows],
        weights / weights.sum(),
        np.unique(units, return_inverse=True)[1],
        is_in_bag,
    )


def get_calibration[T](points: WeightedPoints, calibrate: Callable[[HeldOutSample], T]) -> T | None:
    """Return the cached result of `calibrate`. Warn if it is approximate, or if it is None."""

    def compute_calibration() -> tuple[T | None, bool]:
        sample = draw_held_out_sample(points)
        return (calibrate(sample), sample.is_in_bag) if sample else (None, False)

    result, is_in_bag = get_cached(points.cache_owner, calibrate, compute_calibration)
    if result is None:
        warn(f"The result is not calibrated, because {_explain_missing_rows(points.model)}")
    elif is_in_bag:
        warn(
            "The calibration is approximate, and may cover less than its level, because every "
            "tree drew every training row. Refit with bootstrap=True."
        )
    return result


def _explain_missing_rows(model: _core.Model) -> str:
    if model.honest or model.leaf_counts.max() == 1:
        return "no tree can predict a training row without its cluster. Fit on more rows."
    return "the trees store no out-of-bag leaves, as in a file of weald 0.1.0. Refit the forest."


def _redistribute_weight(weights: np.ndarray, missing_weight: float) -> np.ndarray:
    """Raise the smallest weights to one floor, so that the total grows by `missing_weight`.

    The trees store a priority sample of the rows, and this floor estimates its threshold.
    """
    floors = (missing_weight + np.sort(weights).cumsum()) / np.arange(1, len(weights) + 1)
    return np.maximum(weights, floors.min())


def _estimate_effective_size(centered_values: np.ndarray, sample: HeldOutSample) -> float:
    """Return the number of independent rows whose mean is as precise as that of the sample."""
    weights, units = sample.weights, sample.units
    min_size, max_size = 1 / np.square(np.bincount(units, weights)).sum(), 1 / (weights @ weights)
    variance = np.square(np.bincount(units, weights * centered_values)).sum()
    size = weights @ centered_values**2 / variance if variance > 0 else max_size
    return float(min(max(size, min_size), max_size))
