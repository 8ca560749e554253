"""The honest forest for conditional means."""

from typing import Any

from sklearn.base import MultiOutputMixin, RegressorMixin

from weald import _core
from weald._data.training_data import TrainingData
from weald._data.validation import check_response, get_response_names
from weald._model.backend import TrainingBackend
from weald._model.fitted_forest import FittedForest
from weald._utils.parameters import define_estimator
from weald.forests.distribution_mixin import DistributionMixin
from weald.forests.honest import HonestForest


@define_estimator
class RegressionForest(MultiOutputMixin, RegressorMixin, DistributionMixin, HonestForest):
    """An honest forest for the conditional mean of one or several responses.

    Trees split on squared error, summed over the outputs in their own units, and estimates come
    with standard errors (Athey, Tibshirani and Wager 2019).

    Parameters
    ----------
    {parameters}

    Examples
    --------
    >>> data = weald.datasets.make_mean_scale_shift(500)
    >>> forest = weald.RegressionForest(200, random_state=0).fit(data.X, data.y)
    >>> mean, std_error = forest.predict(data.X[:5], return_std_error=True)
    """

    supports_partitions = True
    tuning_loss = "squared_error"

    def _train(self, backend: TrainingBackend, data: TrainingData, y: Any) -> FittedForest:
        response = check_response(y, data.row_count)
        options = self.make_options(data)
        model = backend.fit_model("regression", data, options, self._get_context(), y=response)
        return self._make_fitted_forest(
            model, data.schema, get_response_names(y), has_1d_response=response.ndim == 1
        )

    @classmethod
    def _can_load_model(cls, model: _core.Model) -> bool:
        return model.type_name == "mean" and model.honest
