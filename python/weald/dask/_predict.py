"""Lazy prediction, block by block."""

import pickle
from typing import Any

import cloudpickle
import dask
import dask.array as da
import numpy as np
from dask.dataframe.utils import make_meta

from weald._data.validation import check_probabilities
from weald._model.capabilities import Capability
from weald._model.estimator import ForestEstimator, get_fitted_forest
from weald._utils.constraints import Choice
from weald.dask._blocks import get_row_blocks

_METHODS = Choice("predict", "predict_proba")


def predict(
    forest: ForestEstimator, X: Any, *, method: str = "predict", quantiles: Any = None
) -> Any:
    """Predict for a Dask array or frame. Nothing runs until the result is computed.

    Parameters
    ----------
    forest : estimator
        A fitted forest, however it was fitted.
    X : Dask array or Dask frame of shape (n_rows, n_features)
        Query rows.
    method : {"predict", "predict_proba"}, default="predict"
        The forest's method that is applied to each partition.
    quantiles : float or array-like of shape (n_levels,), default=None
        Instead, return these quantiles of `forest.predict_distribution`.

    Returns
    -------
    dask.array.Array
        The forest's own result, with a chunk for each partition of X. Where that is a list, as for
        the probabilities of several outputs, so is this.
    """
    _METHODS.check("method", method)
    if not dask.is_dask_collection(X):
        raise TypeError(
            f"X must be a Dask array or frame, got {type(X).__name__}. Call forest.predict instead."
        )
    fitted = get_fitted_forest(forest)
    if method == "predict_proba":
        fitted.require_capability(Capability.CLASSES, method)
    if quantiles is not None:
        if method != "predict":
            raise ValueError(f"quantiles cannot be combined with method={method!r}.")
        method, quantiles = "predict_distribution", check_probabilities(quantiles, "quantiles")
        fitted.require_capability(Capability.DISTRIBUTION, method)
    blocks = get_row_blocks(X)
    is_array = isinstance(X, da.Array)
    sizes = X.chunks[0] if is_array else [np.nan] * len(blocks)
    # An empty table gives the shape and dtype of the result, and validates the columns eagerly.
    empty_table = np.empty((0, X.shape[1])) if is_array else make_meta(X)
    empty = _predict_block(forest, empty_table, method, quantiles)
    # One copy in the graph serves all blocks, and a later refit does not change it.
    shared = dask.delayed(pickle.loads)(cloudpickle.dumps(forest))
    results = [dask.delayed(_predict_block)(shared, block, method, quantiles) for block in blocks]

    def concatenate_chunks(parts: list[Any], template: np.ndarray) -> da.Array:
        chunks = [
            da.from_delayed(part, (size, *template.shape[1:]), template.dtype)
            for part, size in zip(parts, sizes, strict=True)
        ]
        return da.concatenate(chunks)

    if isinstance(empty, list):
        return [
            concatenate_chunks([part[output] for part in results], template)
            for output, template in enumerate(empty)
        ]
    return concatenate_chunks(results, empty)


def _predict_block(
    forest: ForestEstimator, X: Any, method: str, quantiles: np.ndarray | None
) -> Any:
    result = getattr(forest, method)(X)
    return result if quantiles is None else result.quantile(quantiles)
