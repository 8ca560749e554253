"""The distributional random forest."""

from typing import Any, override

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from weald._data.training_data import TrainingData
from weald._data.validation import check_response, get_response_names
from weald._model.backend import TrainingBackend
from weald._model.fitted_forest import FittedForest
from weald._utils.constraints import BOOLEAN, Choice, ParameterConstraint
from weald._utils.parameters import define_estimator, define_parameter
from weald.forests.distribution_mixin import DistributionMixin
from weald.forests.honest import HonestForest
from weald.forests.kernel_parameters import KernelMixin


@define_estimator
class BaseDistributionalForest(
    MultiOutputMixin, RegressorMixin, DistributionMixin, KernelMixin, HonestForest
):
    """A forest that splits on the distribution of the response, and predicts it."""

    criterion: str = define_parameter(
        Choice("mmd", "cart"),
        "Split on the maximum mean discrepancy, which detects any change, or on the means alone.",
        default="mmd",
    )


@define_estimator
class DistributionalForest(BaseDistributionalForest):
    """A forest that estimates the whole conditional distribution of one or several responses.

    Trees split where the distribution of the response changes, in its mean, spread, shape or
    dependence (Ćevid, Michel, Näf, Bühlmann and Meinshausen 2022). `predict_distribution` gives
    the distribution, and `predict` its mean.

    With a strong signal, the responses that a row's weights select differ mostly in their means,
    which makes its distribution too wide. So each is moved by the difference between the row's
    conditional mean and its own, in the outputs where that lowers the out-of-bag CRPS.

    Parameters
    ----------
    {parameters}

    Examples
    --------
    >>> X, y = np.random.default_rng(0).normal(size=(2, 500, 2))
    >>> forest = weald.DistributionalForest(200, random_state=0).fit(X, y)
    >>> forest.predict_distribution(X[:5]).quantile([0.05, 0.5, 0.95]).shape
    (5, 2, 3)
    """

    centering: str | bool = define_parameter(
        Choice("auto") | ParameterConstraint("False", lambda v: BOOLEAN.accepts(v) and not v),
        "'auto' centres the continuous outputs for which that helps. False is the published "
        "method, whose distributions are weights on the training responses.",
        default="auto",
    )

    native_model_types = ("distribution", "centered")
    supports_partitions = True
    tuning_loss = "crps"

    @property
    def is_centered_(self) -> np.ndarray:
        """Whether each output is centred, of shape (n_outputs,)."""
        model = self.get_fitted_forest().model
        return np.array(model.parameters.get("is_centered", [0] * model.output_count), dtype=bool)

    @override
    def _train(self, backend: TrainingBackend, data: TrainingData, y: Any) -> FittedForest:
        response = check_response(y, data.row_count)
        options = self.make_options(data) | self._make_kernel_options()
        options["cart"] = self.criterion == "cart"
        options["centering"] = self.centering == "auto"
        model = backend.fit_model("distribution", data, options, self._get_context(), y=response)
        return self._make_fitted_forest(
            model, data.schema, get_response_names(y), has_1d_response=response.ndim == 1
        )
