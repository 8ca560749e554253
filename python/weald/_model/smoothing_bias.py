"""Standard errors that allow for smoothing bias, for a model's estimate and for any statistic.

The core has the formula. It compares a row's estimate with the held-out estimates of its
neighbours, which the core caches for a model's own estimate. Those of another statistic are
computed in each call, for a sample of the neighbours.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from weald import _core
from weald._model.groups import Statistic, estimate_with_std_error
from weald._model.locations import get_location_draws, is_centered
from weald._model.queries import make_held_out_query, replace_locations, select_trees

#: The estimates, their standard errors and their sampling errors.
type Estimates = tuple[np.ndarray, np.ndarray, np.ndarray]


def predict_with_errors(
    model: _core.Model, query: _core.Query, bias_aware: bool, context: _core.Context
) -> Estimates:
    """Return the estimates of a model that has an estimating equation, as rows × values."""
    if bias_aware:
        return _core.predict_with_both_errors(model, query, context)
    estimates, sampling_errors = _core.predict(model, query, True, context)
    assert sampling_errors is not None
    return estimates, sampling_errors, sampling_errors


def estimate_with_errors(
    model: _core.Model,
    query: _core.Query,
    statistic: Statistic,
    bias_aware: bool,
    context: _core.Context,
) -> Estimates:
    """Return a statistic, which has the rows first, of a model that has groups."""
    estimate, sampling_errors = estimate_with_std_error(model, query, statistic, context)
    if not bias_aware:
        return estimate, sampling_errors, sampling_errors
    deviations = iter_neighbor_deviations(model, query, statistic, estimate, context)
    return estimate, add_bias(model, sampling_errors, deviations, context), sampling_errors


def iter_neighbor_deviations(
    model: _core.Model,
    query: _core.Query,
    statistic: Statistic,
    estimate: np.ndarray,
    context: _core.Context,
) -> Iterator[np.ndarray]:
    """Yield the statistic at one neighbour of each row, minus `estimate`; NaN without a neighbour.

    Each call of `statistic` has the query's own number of rows, so it may use arrays of that size.
    """
    trees = np.arange(_core.count_neighbor_trees(model), dtype=np.uint32)
    # A centred model does not average over its neighbours' locations, only over their residuals.
    locations = get_location_draws(model, query, context)[0] if is_centered(model) else None
    # As many as cost less than the sampling error. They use a larger fraction of a small forest,
    # and share that time with the errors of a location.
    count = 10 if locations is not None else 20 if model.tree_count >= 1000 else 14
    neighbors = _core.draw_neighbors(model, query, count, context)
    is_missing = neighbors[:, 0] < 0
    for rows in neighbors.clip(min=0).T:
        held_out = select_trees(make_held_out_query(model, rows), trees)
        values = statistic(replace_locations(held_out, locations))
        if values.shape != estimate.shape:
            raise ValueError(
                f"functional must return the shape {estimate.shape} for all distributions of "
                f"{len(query)} rows, got {values.shape}."
            )
        with np.errstate(invalid="ignore", over="ignore"):
            deviations = values - estimate
        deviations[is_missing] = np.nan
        yield deviations


def add_bias(
    model: _core.Model,
    sampling_errors: np.ndarray,
    deviations: Iterable[np.ndarray],
    context: _core.Context,
) -> np.ndarray:
    """Return the total errors, from `iter_neighbor_deviations` or a linear function of those."""
    return _core.compute_total_errors(model, sampling_errors, deviations, context)


def apply_probability_floor(
    model: _core.Model, std_errors: np.ndarray, is_probability: Any, context: _core.Context
) -> np.ndarray:
    """Return the errors, with those in the mask at least that of a probability estimated as 0."""
    return np.maximum(std_errors, is_probability * _core.get_min_probability_error(model, context))
