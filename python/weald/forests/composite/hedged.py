"""The hedged random forest."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from threadpoolctl import threadpool_limits

from weald import _core
from weald._data.limits import check_magnitude
from weald._data.table import take_rows
from weald._data.training_data import TrainingData
from weald._data.validation import check_vector, get_response_names
from weald._model.backend import TrainingBackend
from weald._model.fitted_forest import FittedForest
from weald._utils.batching import iter_slices
from weald._utils.constraints import FloatRange, IntRange
from weald._utils.parameters import define_estimator, define_parameter
from weald._utils.scaling import compute_scale
from weald.forests.classic.breiman import BreimanForest
from weald.forests.composite.hedging import minimize_risk, shrink_covariance
from weald.inspection.trees import read_tree
from weald.results.tree import Tree

# The time to compute the weights is cubic in the number of trees.
_MAX_TREES = 10_000
_MAX_BATCH_VALUES = 2**22


@define_estimator
class HedgedForestRegressor(RegressorMixin, BreimanForest):
    """A random forest whose trees get weights, some negative, that minimize its squared error.

    The weights are chosen like a portfolio's, from the means and the shrunk covariance of the
    trees' residuals (Beck, Kozbur and Wolf 2024). This helps in small samples with a strong
    signal. They use every training row, so there are no out-of-bag results. It takes one response.

    Parameters
    ----------
    {parameters}

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 6))
    >>> forest = weald.HedgedForestRegressor(random_state=0).fit(X, X[:, 0] + X[:, 1])
    >>> forest.tree_weights_.shape
    (500,)
    """

    n_estimators: int = define_parameter(IntRange(1, _MAX_TREES), default=500, kw_only=False)
    max_features: int | float | str | None = define_parameter(default=1 / 3)
    min_samples_split: int | float = define_parameter(default=6)
    max_leverage: float = define_parameter(
        FloatRange(1),
        "The maximum sum of the absolute tree weights. 1 forbids negative ones.",
        default=2.0,
    )

    native_model_types = ("hedged",)

    @property
    def tree_weights_(self) -> np.ndarray:
        """The weight of each tree. They sum to 1."""
        return np.array(self.get_fitted_forest().model.parameters["tree_weights"])

    def _train(self, backend: TrainingBackend, data: TrainingData, y: Any) -> FittedForest:
        response = check_vector(y, data.row_count, "y")
        check_magnitude(response[data.kept_mask], "y")
        context = self._get_context()
        model = backend.fit_model("regression", data, self.make_options(data), context, y=response)
        weights = np.full(model.tree_count, 1 / model.tree_count)
        if model.targets.min() < model.targets.max():
            # Several BLAS threads would round differently from one.
            with threadpool_limits(1, "blas"):
                weights = minimize_risk(_estimate_risk(model, data, context), self.max_leverage)
        hedged = _core.make_hedged(model, weights, context)
        return self._make_fitted_forest(hedged, data.schema, get_response_names(y))

    def _get_extra_facts(self) -> dict[str, str]:
        weights = self.tree_weights_
        return {
            "tree weights": f"{np.sum(weights > 0):,} positive, {np.sum(weights < 0):,} negative"
        }

    def _read_tree(self, fitted: FittedForest, index: int) -> Tree:
        return read_tree(fitted, index, plain_means=True)


def _estimate_risk(model: _core.Model, data: TrainingData, context: _core.Context) -> np.ndarray:
    """Return the second moments of the trees' residuals, with their covariance shrunk."""
    columns = data.make_query().columns
    weights = data.relative_weights / data.relative_weights.sum()
    y, scale = model.targets, compute_scale(model.targets)
    means, products = np.zeros(model.tree_count), np.zeros((model.tree_count, model.tree_count))
    for rows in iter_slices(model.row_count, _MAX_BATCH_VALUES // model.tree_count):
        by_tree = _core.predict_by_tree(model, _core.Query(take_rows(columns, rows)), context)
        residuals = y[rows] / scale - by_tree[:, :, 0] / scale
        means += weights[rows] @ residuals
        residuals *= np.sqrt(weights[rows, None])
        products += residuals.T @ residuals
    bias, degrees_of_freedom = np.outer(means, means), data.kept_count - 1
    covariance = (products - bias) * (1 + 1 / degrees_of_freedom)
    return bias + shrink_covariance(covariance, degrees_of_freedom)
