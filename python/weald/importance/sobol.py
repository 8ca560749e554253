"""Sobol-MDA: the explained variance that a forest would lose without a column."""

from typing import Any

import numpy as np
import scipy

from weald import _core
from weald._model.capabilities import Capability
from weald._model.classes import get_class_bounds
from weald._model.estimator import ForestEstimator, get_fitted_forest
from weald._model.fitted_forest import FittedForest
from weald._model.oob import get_loss_weights
from weald._utils.scaling import compute_scale
from weald.importance._projection import Projection
from weald.importance._validation import validate_training_response
from weald.results.importance import Importance


def sobol_mda(
    forest: ForestEstimator, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None
) -> Importance:
    """Estimate each column's total Sobol index, out of bag and without refitting.

    The index is the fraction of the variance of y that can no longer be explained without the
    column (Bénard, Da Veiga and Scornet 2022). A redundant column gets 0. Classes count as
    indicators, and several responses give the mean of their indices. If a classic forest was fitted
    with unequal weights or balanced classes, its predictions are first calibrated to y by isotonic
    regression.

    Parameters
    ----------
    forest : estimator
        A fitted forest that averages its trees' means or class fractions.
    X : table of shape (n_samples, n_features)
        The training table.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The training response.
    groups : list or dict of lists of columns, default=None
        Columns to leave out together, by name or index. By default each column alone.
    sample_weight : array-like of shape (n_samples,), default=None
        Each row's weight in the loss. By default that of its fit in an honest forest, and equal
        in a classic one.

    Returns
    -------
    Importance
        The value of an irrelevant column may be slightly negative.
    """
    fitted = get_fitted_forest(forest)
    fitted.require_capability(Capability.COLUMN_SPLITS, "sobol_mda")
    fitted = fitted.get_primary_forest()
    fitted.require_capability(Capability.LEAF_AVERAGES, "sobol_mda")
    validate_training_response(fitted, y)
    return compute_sobol_indices(fitted, X, sample_weight, groups)


def compute_sobol_indices(
    fitted: FittedForest, X: Any, sample_weight: Any, groups: Any = None
) -> Importance:
    """Return the importance for a forest that has LEAF_AVERAGES."""
    fitted.require_capability(Capability.OUT_OF_BAG | Capability.COLUMN_SPLITS, "sobol_mda")
    weights = get_loss_weights(fitted.model, sample_weight)
    projection = Projection.from_arguments(fitted, X, groups=groups)
    y = _standardize_responses(fitted.model, weights)
    means = projection.predict_means(y)
    weights = np.where(np.isnan(means[:, 0]), 0, weights)
    if fitted.has_unequal_weights:
        # Weights shift the mean of a projected cell, which mixes many rows, more than that of a
        # small leaf. Without calibration, that shift would count as importance of every column.
        losses = [
            _compute_calibrated_loss(projected, y, weights)
            for projected in projection.iter_group_means(y)
        ]
        increases = np.array(losses) - _compute_calibrated_loss(means, y, weights)
    else:
        baseline = weights @ np.nansum((means - y) ** 2, axis=1)
        increases = projection.compute_squared_errors(y, weights) - baseline
    return Importance(increases / weights.sum(), projection.names, "Sobol-MDA")


def _compute_calibrated_loss(means: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """Return the weighted squared error of the isotonic regression of y on `means`, by column."""
    rows = np.flatnonzero(weights)
    weights, loss = weights[rows], 0.0
    for predicted, observed in zip(means[rows].T, y[rows].T, strict=True):
        groups = np.unique_inverse(predicted).inverse_indices
        totals = np.bincount(groups, weights)
        regression = scipy.optimize.isotonic_regression(
            np.bincount(groups, weights * observed) / totals, weights=totals
        )
        loss += weights @ (regression.x[groups] - observed) ** 2
    return loss


def _standardize_responses(model: _core.Model, weights: np.ndarray) -> np.ndarray:
    """Return centred responses, or class indicators, whose variances are equal and sum to 1."""
    if Capability.CLASSES in model.capabilities:
        y = np.zeros((model.row_count, model.output_count))
        np.put_along_axis(y, model.targets.astype(np.intp), 1, axis=1)
        bounds = get_class_bounds(model)
    else:
        y = model.targets / compute_scale(model.targets, axis=0)
        bounds = list(range(y.shape[1] + 1))
    y -= y[weights.argmax()]  # A constant becomes exactly 0.
    y -= np.average(y, 0, weights)
    row_count = int(np.count_nonzero(weights))
    variances = np.average(y**2, 0, weights) * row_count / max(row_count - 1, 1)
    variances = np.add.reduceat(variances, bounds[:-1])
    scales = np.sqrt(variances * np.count_nonzero(variances))
    return y / np.repeat(np.where(scales > 0, scales, np.inf), np.diff(bounds))
