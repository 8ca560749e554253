"""The honest forest for conditional quantiles."""

from typing import Any, override

import numpy as np
from sklearn.base import RegressorMixin

from weald import _core
from weald._data.training_data import TrainingData
from weald._data.validation import check_probabilities, check_vector
from weald._model.backend import Options, TrainingBackend
from weald._model.fitted_forest import FittedForest
from weald._model.oob import compute_oob_score
from weald._utils.constraints import ARRAY, Choice, FloatRange
from weald._utils.parameters import define_estimator, define_parameter
from weald.forests.distribution_mixin import DistributionMixin
from weald.forests.honest import HonestForest
from weald.results.distribution import make_distribution


@define_estimator
class QuantileForest(RegressorMixin, DistributionMixin, HonestForest):
    """An honest forest for the conditional quantiles of one response.

    Trees split on the interval between the node's quantiles that each response is in, so they
    detect changes in spread and shape as well as in the mean (Athey, Tibshirani and Wager 2019).
    `predict(X)` gives the `quantiles`, and `predict(X, quantiles=...)` any others.

    Parameters
    ----------
    {parameters}

    Examples
    --------
    >>> data = weald.datasets.make_mean_scale_shift(500)
    >>> forest = weald.QuantileForest(200, quantiles=[0.1, 0.9]).fit(data.X, data.y)
    >>> forest.predict(data.X[:5]).shape
    (5, 2)
    """

    quantiles: Any = define_parameter(
        FloatRange(0, 1) | ARRAY,
        "The levels that `predict` gives by default. A list gives one column for each, in order.",
        default=0.5,
    )
    split_quantiles: Any = define_parameter(
        FloatRange(0, 1) | ARRAY,
        "The levels at which each node bins the response into the classes that it splits on.",
        default=(0.1, 0.5, 0.9),
    )
    criterion: str = define_parameter(
        Choice("quantile", "squared_error"),
        "Split on the classes of `split_quantiles`, or on the mean alone as Meinshausen (2006).",
        default="quantile",
    )

    native_model_types = ("quantiles",)
    supports_partitions = True
    tuning_loss = "crps"
    score_name = "R² of the median"

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute R² of the conditional median, whatever `quantiles` is.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Test rows.
        y : array-like of shape (n_rows,)
            Their responses.
        sample_weight : array-like of shape (n_rows,), default=None
            Their weights.

        Returns
        -------
        float
        """
        from sklearn.metrics import r2_score  # It imports scipy.stats, which is slow.

        return r2_score(y, self.predict_distribution(X).quantile(0.5), sample_weight=sample_weight)

    @override
    def _train(self, backend: TrainingBackend, data: TrainingData, y: Any) -> FittedForest:
        levels = check_probabilities(self.quantiles, "quantiles")
        split_levels = check_probabilities(self.split_quantiles, "split_quantiles")
        response = check_vector(y, data.row_count, "y")
        options: Options = self.make_options(data) | {
            "levels": levels.ravel().tolist(),
            "split_levels": split_levels.ravel().tolist() if self.criterion == "quantile" else [],
        }
        model = backend.fit_model("quantiles", data, options, self._get_context(), y=response)
        return self._make_fitted_forest(model, data.schema, estimate_shape=levels.shape)

    @override
    def _compute_oob_score(self, query: _core.Query) -> float:
        fitted = self.get_fitted_forest()
        return compute_oob_score(fitted.model, make_distribution(fitted, query).quantile(0.5))

    @classmethod
    @override
    def _infer_parameters(cls, model: _core.Model) -> dict[str, Any]:
        levels = model.parameters["levels"]
        quantiles = levels[0] if len(levels) == 1 else levels
        return super()._infer_parameters(model) | {"quantiles": quantiles}

    @override
    def _wrap_native_model(self, model: _core.Model, **fields: Any) -> FittedForest:
        shape = np.shape(self.quantiles)
        return super()._wrap_native_model(model, has_1d_response=True, estimate_shape=shape)
