"""SHAP values of every forest."""

from typing import Any, Literal

import numpy as np

from weald import _core
from weald._data.table import read_queries, to_dense
from weald._model.capabilities import Capability
from weald._model.curves import get_survival_curve
from weald._model.estimator import ForestEstimator, get_fitted_forest
from weald._model.fitted_forest import FittedForest
from weald.results.quantity import describe_quantity
from weald.results.shap_values import ShapValues

#: 16 GiB of doubles.
_MAX_VALUE_COUNT = 2**31


def compute_shap_values(
    forest: ForestEstimator,
    X: Any,
    *,
    background: Any = None,
    quantile: float | None = None,
    time: float | None = None,
) -> ShapValues:
    """Divide each row's estimate among the columns, by their Shapley values.

    They are exact for a mean of trees. For a quantile, an effect, a survival probability or a
    weighted mean, they are those of the linearized estimate. All add up to the estimate.

    Parameters
    ----------
    forest : estimator
        Any fitted forest. By default the values explain `predict`, or else `predict_proba`.
    X : table of shape (n_rows, n_features)
        The rows to explain. The time is proportional to their number and to the forest's nodes.
    background : table of shape (n_background_rows, n_features), default=None
        Rows that supply the values of unknown columns (interventional values). All are used, and
        about 100 are usual. With None, an unknown column follows both branches of a split, in
        proportion to the training rows in their leaves (path-dependent values).
    quantile : float, default=None
        Explain this quantile of each response, for a forest with distributions.
    time : float, default=None
        Explain the probability of surviving beyond this time, for a survival forest.

    Returns
    -------
    ShapValues

    Examples
    --------
    >>> data = weald.datasets.make_mean_scale_shift(300)
    >>> forest = weald.QuantileForest(100, quantiles=0.9, random_state=0).fit(data.X, data.y)
    >>> result = weald.compute_shap_values(forest, data.X[:5])
    >>> np.allclose(result.base_values + result.values.sum(axis=1), forest.predict(data.X[:5]))
    True
    """
    fitted = get_fitted_forest(forest)
    return explain_rows(fitted, X, read_background(fitted, background), quantile, time)


def read_background(fitted: FittedForest, background: Any) -> _core.Query | None:
    """Validate and encode the background rows, if there are any."""
    if background is None:
        return None
    try:
        query = fitted.make_query(background)
    except (TypeError, ValueError) as error:
        error_type = TypeError if isinstance(error, TypeError) else ValueError
        raise error_type(f"background must be a table with the columns of X: {error}") from error
    if not len(query):
        raise ValueError("background must have at least one row, got 0.")
    return query


def explain_rows(
    fitted: FittedForest,
    X: Any,
    background: _core.Query | None,
    quantile: float | None = None,
    time: float | None = None,
    method: Literal["values", "interactions", "path_changes"] = "values",
) -> ShapValues:
    """Run one of the core's methods. Interactions have a second axis of columns."""
    fitted.require_capability(Capability.COLUMN_SPLITS, "Computing SHAP values")
    quantity = describe_quantity(fitted, quantile, time)
    columns = read_queries(X, fitted.schema, fitted.estimator_name)
    query = _core.Query(columns)
    width = fitted.schema.column_count ** (2 if method == "interactions" else 1)
    if (count := len(query) * width * len(quantity.output_names)) > _MAX_VALUE_COUNT:
        raise ValueError(
            f"The {len(query):,} rows of X would have {count:,} SHAP values, but the limit is "
            f"{_MAX_VALUE_COUNT:,}. Explain fewer rows at a time."
        )
    curve = "kaplan_meier" if time is None else get_survival_curve(fitted)
    values, base_values = _core.compute_shap_values(
        fitted.model, query, background, quantile, time, curve, method, fitted.context
    )
    data = to_dense(columns)
    return ShapValues(
        values.reshape(*values.shape[:-1], *quantity.shape),
        base_values.reshape(len(query), *quantity.shape),
        np.array(data, copy=data is columns or None),
        fitted.schema.feature_names,
        fitted.schema.levels,
        frozenset(fitted.schema.unordered_columns),
        quantity,
    )
