"""The standard errors of a functional of conditional distributions."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from weald import _core
from weald._model.capabilities import Capability
from weald._model.error_array import UNBOUNDED, Bounds
from weald._model.smoothing_bias import (
    Estimates,
    apply_probability_floor,
    estimate_with_errors,
    predict_with_errors,
)
from weald.results.location_bias import iter_location_biases
from weald.results.weighted_points import WeightedPoints

# A standard error below this fraction of its estimate is rounding error.
_ROUNDING_TOLERANCE = 1e-13


def estimate_functional(
    points: WeightedPoints,
    functional: Callable[[WeightedPoints], np.ndarray],
    bias_aware: bool,
    find_bounds: Callable[[], Bounds] = lambda: UNBOUNDED,
) -> tuple[Estimates, Bounds | None]:
    """Return a functional, which has the rows first, and its bounds; None for the own estimate.

    An entry that is the model's own estimate gets the model's own standard error.
    """
    model, query, context = points.model, points.query, points.context
    estimate = functional(points)
    own = np.empty((3, len(points), 0))
    has_influence = Capability.INFLUENCE in model.capabilities
    if has_influence and np.isin(estimate, _core.predict(model, query, False, context)[0]).any():
        own = np.array(predict_with_errors(model, query, bias_aware, context))
        if np.array_equal(estimate.ravel(), own[0].ravel(), equal_nan=True):
            return (estimate, own[1].reshape(estimate.shape), own[2].reshape(estimate.shape)), None

    def compute_statistic(part: _core.Query) -> np.ndarray:
        return estimate if part is query else functional(replace(points, query=part))

    _, std_errors, sampling_errors = estimate_with_errors(
        model, query, compute_statistic, bias_aware, context
    )
    bounds = find_bounds()
    for bias in iter_location_biases(points, functional, bounds) if bias_aware else ():
        std_errors = np.hypot(std_errors, bias)
    if bias_aware:
        std_errors = apply_probability_floor(model, std_errors, bounds[0] == 0, context)
    for mean, std_error, sampling_error in own.transpose(2, 0, 1):
        # A locally constant output can equal a different quantity by coincidence.
        is_mean = np.equal(estimate.T, mean) & (sampling_error > _ROUNDING_TOLERANCE * np.abs(mean))
        std_errors = np.where(is_mean, std_error, std_errors.T).T
        sampling_errors = np.where(is_mean, sampling_error, sampling_errors.T).T
    return (estimate, std_errors, sampling_errors), bounds
