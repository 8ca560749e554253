"""The forest that fits a ridge regression around each query row."""

from typing import Any, override

import numpy as np
from sklearn.base import RegressorMixin

from weald import _core
from weald._data.schema import Schema
from weald._data.table import take_columns, to_dense
from weald._data.training_data import TrainingData
from weald._data.validation import check_vector, get_response_names
from weald._model.backend import TrainingBackend
from weald._model.fitted_forest import FittedForest
from weald._model.oob_sample import compute_mean_loss, sample_oob_rows
from weald._utils.constraints import (
    ARRAY,
    BOOLEAN,
    NONE,
    Choice,
    FloatRange,
    ParameterError,
    is_integer,
)
from weald._utils.parameters import define_estimator, define_parameter
from weald._utils.scaling import compute_scale
from weald.forests.honest import HonestForest

# In descending order, so that a tie selects the more stable fit.
_RIDGES = np.array([10, 1, 0.7, 0.5, 0.3, 0.1, 0.05, 0.01, 0.001, 0])
_MAX_TUNING_ROWS = 4000


@define_estimator
class LocalLinearForest(RegressorMixin, HonestForest):
    """An honest forest whose weights are the kernel of a local ridge regression.

    It follows smooth trends, up to and beyond the edge of the data, where a plain forest flattens
    them (Friedberg, Tibshirani, Athey and Wager 2021). It takes one response. Unlike other forests
    it keeps the training values of `linear_features`, also in its file.

    Parameters
    ----------
    {parameters}

    Examples
    --------
    >>> data = weald.datasets.make_correlated_mean_scale(500)
    >>> forest = weald.LocalLinearForest(200, linear_features=[0, 1]).fit(data.X, data.y)
    >>> mean, std_error = forest.predict(data.X[:5], return_std_error=True)
    """

    linear_features: Any = define_parameter(
        ARRAY | NONE,
        "The names or indices of the columns that get a slope. None is all numeric ones. They "
        "are standardized; a missing value counts as its column's mean, and an infinite one as "
        "its extreme. The trees split on all columns, as they are.",
        default=None,
    )
    ridge: float | str = define_parameter(
        FloatRange(0) | Choice("auto"),
        "The penalty on the slopes, relative to the columns' local variance. 'auto' takes the one "
        "of ten values from 0 to 10 with the lowest out-of-bag error.",
        default="auto",
    )
    penalize_by_spread: bool = define_parameter(
        BOOLEAN,
        "Scale each slope's penalty by its own column's local variance, not by the mean of all.",
        default=False,
    )
    criterion: str = define_parameter(
        Choice("squared_error", "linear_residuals"),
        "Split on the response, or on the residuals of a ridge regression in each node, so that "
        "the splits capture only the nonlinear part.",
        default="squared_error",
    )
    split_ridge: float = define_parameter(
        FloatRange(0), "The penalty of the nodes' regressions for 'linear_residuals'.", default=0.1
    )

    native_model_types = ("local_linear",)
    tuning_loss = "local_squared_error"

    @property
    def ridge_(self) -> float:
        """The penalty in use."""
        return self.get_fitted_forest().model.parameters["ridge"]

    @property
    def linear_features_(self) -> np.ndarray:
        """The indices of the columns that have a slope."""
        return np.array(self.get_fitted_forest().model.parameters["linear_columns"], dtype=np.intp)

    @override
    def _train(self, backend: TrainingBackend, data: TrainingData, y: Any) -> FittedForest:
        inputs = {"y": check_vector(y, data.row_count, "y")}
        columns = _resolve_linear_columns(self.linear_features, data.schema)
        forest_type, options, context = "regression", self.make_options(data), self._get_context()
        if self.criterion == "linear_residuals":
            forest_type = "linear_residuals"
            options |= {"ridge": self.split_ridge, "penalize_by_spread": self.penalize_by_spread}
            inputs["linear"] = to_dense(take_columns(data.columns, columns))
        trees = backend.fit_model(forest_type, data, options, context, **inputs)
        table, by_spread = _core.Query(data.columns), self.penalize_by_spread

        def make_model(ridge: Any) -> _core.Model:
            return _core.make_local_linear(trees, table, columns, ridge, by_spread, context)

        ridge = _select_ridge(make_model(0), data, context) if self.ridge == "auto" else self.ridge
        return self._make_fitted_forest(make_model(ridge), data.schema, get_response_names(y))

    @override
    def _get_extra_facts(self) -> dict[str, str]:
        return {"ridge": f"{self.ridge_:.3g}, on {len(self.linear_features_)} columns"}

    @classmethod
    @override
    def _infer_parameters(cls, model: _core.Model) -> dict[str, Any]:
        parameters = dict(model.parameters)
        parameters["linear_features"] = parameters.pop("linear_columns")
        return super()._infer_parameters(model) | parameters


def _select_ridge(model: _core.Model, data: TrainingData, context: _core.Context) -> float:
    """Return the entry of `_RIDGES` with the lowest out-of-bag squared error."""
    rows, query = sample_oob_rows(data, _MAX_TUNING_ROWS)
    y = model.targets[rows, :1]
    scale = compute_scale(y)
    estimates = _core.predict_local_linear(model, query, _RIDGES, False, context)[0]
    return _RIDGES[compute_mean_loss((estimates / scale - y / scale) ** 2, rows, data).argmin()]


def _resolve_linear_columns(features: Any, schema: Schema) -> list[int]:
    """Return the ascending indices of the columns that get a slope."""
    if features is None:
        excluded = schema.levels.keys() | schema.empty_columns
        columns = [column for column in range(schema.column_count) if column not in excluded]
    else:
        columns = sorted({_find_numeric_column(feature, schema) for feature in features})
    if not 0 < len(columns) <= _core.MAX_LINEAR_COLUMNS:
        raise ParameterError(
            f"LocalLinearForest needs 1 to {_core.MAX_LINEAR_COLUMNS:,} numeric columns for its "
            f"slopes, got {len(columns):,}. Set linear_features, or use RegressionForest."
        )
    return columns


def _find_numeric_column(feature: Any, schema: Schema) -> int:
    if isinstance(feature, str) and feature in (schema.names or ()):
        index = schema.feature_names.index(feature)
    elif is_integer(feature) and -schema.column_count <= feature < schema.column_count:
        index = int(feature) % schema.column_count
    else:
        raise ParameterError(
            f"linear_features must contain names or indices of the {schema.column_count} columns "
            f"of X, got {feature!r}."
        )
    if index in schema.levels:
        raise ParameterError(
            f"linear_features must contain numeric columns, but {feature!r} is categorical."
        )
    return index
