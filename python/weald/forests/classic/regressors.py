"""Random forests and extra-trees for regression."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from weald import _core
from weald._data.training_data import TrainingData
from weald._data.validation import check_response, get_response_names, warn_if_column_vector
from weald._model.backend import TrainingBackend
from weald._model.cross_validation import predict_out_of_bag
from weald._model.fitted_forest import FittedForest
from weald._utils.constraints import Choice, FloatRange, ParameterError
from weald._utils.parameters import define_estimator, define_parameter
from weald.forests.base import FittedAttribute
from weald.forests.classic.base import ClassicForest
from weald.forests.classic.extra_trees import (
    ExtraTreesMixin,
    define_bootstrap_features,
    define_max_features,
)
from weald.forests.classic.median_tree import read_median_tree
from weald.forests.classic.weighted_subspace import WeightedSubspaceForest
from weald.forests.distribution_mixin import BaseDistributionMixin
from weald.forests.projection_parameters import ProjectionMixin
from weald.inspection.trees import read_tree
from weald.results.tree import Tree

#: The power of each criterion as a Tweedie deviance, and 0 for the others.
_POWERS = {
    "squared_error": 0.0,
    "friedman_mse": 0.0,
    "absolute_error": 0.0,
    "poisson": 1.0,
    "gamma": 2.0,
}
_DEFAULT_POWER = 1.5


@define_estimator
class ClassicRegressor(RegressorMixin, BaseDistributionMixin, ClassicForest):
    """A classic forest of regression trees."""

    criterion: str = define_parameter(
        Choice(*_POWERS, "tweedie"),
        "The loss that splits minimize. 'friedman_mse' gives the splits of 'squared_error'. With "
        "'absolute_error', leaves predict their weighted median.",
        default="squared_error",
    )
    max_features: int | float | str | None = define_parameter(default=1.0)
    tweedie_power: float = define_parameter(
        FloatRange(1, 10),
        "For criterion='tweedie': the variance grows as the mean to this power.",
        default=_DEFAULT_POWER,
    )

    oob_prediction_ = FittedAttribute[np.ndarray]()
    tuning_loss = "squared_error"
    _forest_type = "regression"

    def predict(self, X: Any, *, quantiles: Any = None, return_std: bool = False) -> Any:
        """Average the trees' predictions for each row, or estimate quantiles of the response.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Query rows.
        quantiles : float or array-like of shape (n_levels,), default=None
            Instead, return these quantiles of `predict_distribution`, which are not calibrated.
        return_std : bool, default=False
            Also return the standard deviation of the conditional distribution, which is the spread
            of the response and not the standard error. It needs `predict_distribution`.

        Returns
        -------
        estimate : ndarray of shape (n_rows, [n_outputs,] [n_levels])
        std : ndarray of the same shape
            Only if `return_std` is set.
        """
        if return_std:
            return self._predict_with_std(X, quantiles=quantiles)
        return super().predict(X) if quantiles is None else self._predict_quantiles(X, quantiles)

    def oob_predict(self, X: Any) -> np.ndarray:
        """Predict each training row from the trees that did not draw it.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The training table.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            A row that every tree drew gives NaN, with a warning.
        """
        fitted = self.get_fitted_forest()
        return fitted.reshape_estimates(predict_out_of_bag(fitted, fitted.make_oob_query(X)))

    def _train(self, backend: TrainingBackend, data: TrainingData, y: Any) -> FittedForest:
        self._validate_criterion()
        response = check_response(y, data.row_count).reshape(data.row_count, -1)
        warn_if_column_vector(y, response.shape[1])
        if power := _POWERS.get(self.criterion, self.tweedie_power):
            self._validate_response_range(response, data.kept_mask, power)
        options = self.make_options(data) | {"power": power}
        options["absolute_error"] = self.criterion == "absolute_error"
        names, is_1d = get_response_names(y), response.shape[1] == 1
        return self._grow_forest(backend, data, options, response, names, is_1d)

    def _validate_criterion(self) -> None:
        if self.criterion != "tweedie" and self.tweedie_power != _DEFAULT_POWER:
            raise ParameterError(
                f"tweedie_power={self.tweedie_power} needs criterion='tweedie', got "
                f"{self.criterion!r}."
            )

    def _validate_response_range(self, y: np.ndarray, kept_mask: np.ndarray, power: float) -> None:
        is_invalid = kept_mask & (y < 0 if power < 2 else y <= 0).any(axis=1)
        prefix = f"With criterion={self.criterion!r}, y must"
        if is_invalid.any():
            row = is_invalid.argmax()
            constraint = "not be negative" if power < 2 else "be positive"
            raise ValueError(f"{prefix} {constraint}, but row {row} holds {y[row].min()}.")
        if not y[kept_mask].any():
            raise ValueError(f"{prefix} be positive in some row, but is 0 in all.")

    def _read_tree(self, fitted: FittedForest, index: int) -> Tree:
        if fitted.parameters["criterion"] == "absolute_error":
            return read_median_tree(fitted, index)
        power = _POWERS.get(fitted.parameters["criterion"], fitted.parameters["tweedie_power"])
        return read_tree(fitted, index, power=power)


@define_estimator
class RandomForestRegressor(ProjectionMixin, ClassicRegressor, WeightedSubspaceForest):
    """Breiman's random forest for regression, in place of scikit-learn's.

    It also takes missing values, categories and clusters, and `predict_distribution` makes it a
    quantile regression forest (Meinshausen 2006).

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    oob_score_ : float
        With `oob_score`.
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        With `oob_score`.
    oob_curve_ : ErrorCurve
        With `early_stopping`: the squared error that it monitored.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 4))
    >>> forest = weald.RandomForestRegressor(random_state=0).fit(X, X[:, 0])
    >>> forest.predict([[1, 0, 0, 0]]).round(1)
    array([1.])
    """

    @classmethod
    def _can_load_model(cls, model: _core.Model) -> bool:
        return model.type_name == "mean" and not model.honest


@define_estimator
class ExtraTreesRegressor(ClassicRegressor, ExtraTreesMixin, WeightedSubspaceForest):
    """Extremely randomized trees for regression, in place of scikit-learn's.

    Each candidate column gets one random threshold (Geurts, Ernst and Wehenkel 2006). The
    attributes are those of `RandomForestRegressor`.

    Parameters
    ----------
    {parameters}
    """

    bootstrap: bool = define_parameter(default=False)
    max_features: int | float | str | None = define_max_features(1.0)
    bootstrap_features: bool = define_bootstrap_features()
