"""How the errors of a centred model's location bias a functional of its distributions."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import scipy

from weald._model.error_array import Bounds
from weald._model.locations import get_location_draws, is_centered
from weald._model.queries import replace_locations, select_trees
from weald.results.responses import Responses
from weald.results.weighted_points import WeightedPoints

# Both sides of each difference use the same trees, so few are enough.
_SHIFT_TREES, _SPREAD_TREES = 16, 64
#: The fraction of what centring changes in a functional that it may have left unchanged.
_REMAINING_FRACTION = 0.3
#: Keeps the logit of a value on its bound finite.
_MIN_PROBABILITY = 1e-3


def iter_location_biases(
    points: WeightedPoints,
    functional: Callable[[WeightedPoints], np.ndarray],
    bounds: Bounds,
) -> Iterator[np.ndarray]:
    """Yield arrays in the shape of the functional, whose squares sum to its squared bias.

    There are none unless the model is centred.
    """
    if not is_centered(points.model):
        return
    locations, _, draws = get_location_draws(points.model, points.query, points.context)

    def select_points(tree_count: int, values: np.ndarray) -> WeightedPoints:
        total = points.model.tree_count
        trees = np.arange(0, total, max(1, total // tree_count), dtype=np.uint32)
        return replace(points, query=replace_locations(select_trees(points.query, trees), values))

    # The error at the query row shifts its distribution.
    unshifted = functional(select_points(_SHIFT_TREES, locations))
    for draw in draws.swapaxes(0, 1):
        shifted = functional(select_points(_SHIFT_TREES, locations + draw))
        yield _subtract(shifted, unshifted) / np.sqrt(draws.shape[1])

    # The errors at its neighbours widen it, as the differences of their means do without centring.
    centered = select_points(_SPREAD_TREES, locations)
    plain = centered.remove_centering()
    untransformed = replace(centered, responses=Responses.from_model(points.model, False))
    variances, scales = untransformed.compute_scaled_covariances(diagonal_only=True)
    errors = np.mean((draws / scales) ** 2, axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        error_fractions = np.fmax.reduce(errors / variances, axis=1, initial=0)
    yield _extrapolate(functional(plain), functional(centered), error_fractions, bounds)


def _extrapolate(
    plain: np.ndarray, centered: np.ndarray, error_fractions: np.ndarray, bounds: Bounds
) -> np.ndarray:
    """Return the bias of `centered`, by continuing the change from `plain`."""
    bias = _REMAINING_FRACTION * _subtract(centered, plain)
    lower, upper = bounds
    if not np.isfinite(lower).any():
        return bias
    # Near a bound both values saturate. The logit does not, and there the remaining change grows
    # with the fraction of the variance that is the location's error.
    with np.errstate(invalid="ignore"):
        width = upper - lower
        positions = ((np.stack([plain, centered]) - lower) / width).clip(
            _MIN_PROBABILITY, 1 - _MIN_PROBABILITY
        )
        start, end = scipy.special.logit(positions)
        fractions = np.minimum(_REMAINING_FRACTION + error_fractions / 3, 1)
        # The step reaches the limit of a 95% interval, which is two standard errors away.
        limits = scipy.special.expit(end + 2 * (fractions * (end - start).T).T)
        return np.fmax(np.abs(bias), np.abs(limits - positions[1]) * width / 2)


def _subtract(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the differences, with 0 where the few trees give no value."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.nan_to_num(first - second, posinf=0, neginf=0)
