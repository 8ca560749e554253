"""Importance by how often a column is split on near the root."""

import numpy as np

from weald import _core
from weald._model.estimator import ForestEstimator, get_fitted_forest
from weald._utils.constraints import FloatRange, IntRange
from weald.results.importance import Importance


def split_frequency_importance(
    forest: ForestEstimator, *, max_depth: int = 4, decay: float = 2.0
) -> Importance:
    """Measure each column's fraction of the splits near the root, for any forest.

    This needs no data and is fast, but it is a heuristic: it also credits columns that are
    only correlated with important ones, and those with many values.

    Parameters
    ----------
    forest : estimator
        A fitted forest.
    max_depth : int, default=4
        The levels of each tree that count.
    decay : float, default=2.0
        Level d, with the root at 1, has the weight ``d ** -decay``.

    Returns
    -------
    Importance
        The weighted mean of the levels' fractions. It sums to 1 unless a level has no splits.
    """
    IntRange(1, 1024).check("max_depth", max_depth)
    FloatRange(0).check("decay", decay)
    fitted = get_fitted_forest(forest)
    counts = _core.count_splits(fitted.model, max_depth)
    fractions = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    values = np.average(fractions, axis=0, weights=np.arange(1.0, max_depth + 1) ** -decay)
    return Importance(values, fitted.schema.feature_names, "split frequency")
