"""Forests in the formats of other tools."""

import copy
from typing import Any

import numpy as np

from weald._model.estimator import ForestEstimator, get_fitted_forest
from weald.export._trees import encode_rows

__all__ = ["encode", "to_shap", "to_treelite"]


def encode(forest: ForestEstimator, X: Any) -> np.ndarray:
    """Convert a table to the numeric matrix that an exported model takes.

    Parameters
    ----------
    forest : estimator
        The fitted forest.
    X : table of shape (n_rows, n_features)
        Query rows.

    Returns
    -------
    ndarray of shape (n_rows, n_features)
        Categories become their codes. Missing values and new levels become NaN.
    """
    return encode_rows(get_fitted_forest(forest), X)


def to_treelite(forest: ForestEstimator, dtype: Any = np.float64) -> Any:
    """Export a forest to Treelite, an exchange format for tree ensembles.

    Parameters
    ----------
    forest : estimator
        A fitted forest that predicts a mean of leaf values.
    dtype : {numpy.float64, numpy.float32}, default=numpy.float64
        The type of the model's input, thresholds and leaf values. A row of that type reaches the
        same leaves as in weald.

    Returns
    -------
    treelite.Model
        It takes rows as `encode` returns them, and predicts means or class probabilities in the
        shape (rows, outputs, classes).

    Raises
    ------
    CapabilityError
        If the export would not be exact. The message gives the reason.
    """
    from weald.export._treelite import build_treelite_model

    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, got {np.dtype(dtype)}.")
    return build_treelite_model(get_fitted_forest(forest), np.dtype(dtype))


def to_shap(forest: ForestEstimator, background: Any = None) -> Any:
    """Make a `shap.TreeExplainer` that computes its values as `weald.compute_shap_values` does.

    Parameters
    ----------
    forest : estimator
        Any fitted forest.
    background : table of shape (n_rows, n_features), default=None
        Rows for interventional values. None gives path-dependent ones.

    Returns
    -------
    shap.TreeExplainer
        It takes the same tables as the forest, with their categories and missing values.
        Interaction values and `approximate=True` need a mean of leaf values, and no background.
    """
    from weald.export._shap_explainer import ForestExplainer

    get_fitted_forest(forest)
    # The copy keeps this fit, even if `forest` is refitted.
    return ForestExplainer(copy.copy(forest), background, to_shap)
