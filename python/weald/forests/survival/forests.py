"""Forests for right-censored times."""

from typing import Any, Self, override

import numpy as np
from sklearn.utils import Tags

from weald import _core
from weald._data.training_data import TrainingData
from weald._data.validation import check_grid, check_survival
from weald._model.backend import LOCAL_BACKEND, TrainingBackend
from weald._model.cache import get_cached
from weald._model.capabilities import Capability
from weald._model.curves import predict_curves
from weald._model.error_array import PROBABILITY_BOUNDS
from weald._model.fitted_forest import FittedForest
from weald._model.oob import get_loss_weights
from weald._utils.constraints import Choice
from weald._utils.parameters import define_estimator, define_parameter
from weald.forests.base import mark_as_regressor
from weald.forests.honest import HonestForest
from weald.forests.survival.concordance import concordance


@define_estimator
class SurvivalForest(HonestForest):
    """An honest forest for the survival curve of a right-censored time.

    Trees split by the log-rank statistic. `predict_survival` gives the curves, and `predict` a
    risk score: the cumulative hazard, summed over `event_times_`. Censoring must be independent
    of the event time, given X.

    Parameters
    ----------
    {parameters}

    Examples
    --------
    >>> data = weald.datasets.make_survival(500)
    >>> forest = weald.SurvivalForest(200, random_state=0).fit(data.X, data.y, event=data.event)
    >>> forest.predict_survival(data.X[:5], [0.5, 1.0]).shape
    (5, 2)
    """

    min_samples_split: int | float = define_parameter(default=16)
    balance: float = define_parameter(
        description="The fraction of a node's events that each side of a split needs, and at "
        "least one. Thresholds beside a large block of tied values are exempt.",
        default=0.05,
    )
    method: str = define_parameter(
        Choice("kaplan_meier", "nelson_aalen", "leaf_hazards"),
        "The estimator of the curve. The first two pool the rows by their forest weights; "
        "'leaf_hazards' averages each leaf's own cumulative hazard, which overstates survival at "
        "late or tied times.",
        default="kaplan_meier",
    )

    supports_partitions = True
    tuning_loss = "survival_brier_score"
    score_name = "concordance"
    __metadata_request__fit = {"event": True}  # noqa: RUF012
    __metadata_request__score = {"event": True}  # noqa: RUF012

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, event: Any = None, clusters: Any = None
    ) -> Self:
        """Grow the forest.

        Parameters
        ----------
        {X}
        {time}
        {sample_weight}
        {event}
        {clusters}
        """
        return self.fit_with_backend(LOCAL_BACKEND, X, y, sample_weight, clusters, event=event)

    @property
    def event_times_(self) -> np.ndarray:
        """The distinct times of the training events, ascending. The curves change only there."""
        model = self.get_fitted_forest().model
        time, event = model.targets.T
        return get_cached(model, "event_times", lambda: np.unique(time[event != 0])).copy()

    def predict_survival(
        self, X: Any, times: Any = None, return_std_error: bool = False, *, bias_aware: bool = True
    ) -> Any:
        """Estimate the probability of surviving beyond each time.

        A curve is 1 before the first event, and is constant after the last one among a row's
        neighbours.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Query rows.
        times : float or array-like of shape (n_times,), default=None
            Any times, in any order. None is `event_times_`.
        return_std_error : bool, default=False
            Also return pointwise standard errors.
        bias_aware : bool, default=True
            Include smoothing bias in the standard errors. False gives the sampling error alone.

        Returns
        -------
        survival : ndarray of shape (n_rows, [n_times])
        std_error : ndarray of the same shape
            Only if `return_std_error` is set.
        """
        query = self.get_fitted_forest().make_query(X)
        return self._predict_curves(query, times, return_std_error, bias_aware)

    def predict_cumulative_hazard(
        self, X: Any, times: Any = None, return_std_error: bool = False, *, bias_aware: bool = True
    ) -> Any:
        """Estimate the cumulative hazard at each time, by Nelson and Aalen's sum.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Query rows.
        times : float or array-like of shape (n_times,), default=None
            Any times, in any order. None is `event_times_`.
        return_std_error : bool, default=False
            Also return pointwise standard errors.
        bias_aware : bool, default=True
            Include smoothing bias in the standard errors. False gives the sampling error alone.

        Returns
        -------
        hazard : ndarray of shape (n_rows, [n_times])
        std_error : ndarray of the same shape
            Only if `return_std_error` is set.
        """
        query = self.get_fitted_forest().make_query(X)
        return self._predict_curves(query, times, return_std_error, bias_aware, is_hazard=True)

    def oob_survival(
        self, X: Any, times: Any = None, return_std_error: bool = False, *, bias_aware: bool = True
    ) -> Any:
        """Estimate each training row's survival curve from the trees that did not draw it.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The training table.
        times : float or array-like of shape (n_times,), default=None
            Any times, in any order. None is `event_times_`.
        return_std_error : bool, default=False
            Also return pointwise standard errors.
        bias_aware : bool, default=True
            Include smoothing bias in the standard errors. False gives the sampling error alone.

        Returns
        -------
        survival : ndarray of shape (n_samples, [n_times])
            A row that every tree drew gives NaN, with a warning.
        std_error : ndarray of the same shape
            Only if `return_std_error` is set.
        """
        query = self.get_fitted_forest().make_oob_query(X)
        return self._predict_curves(query, times, return_std_error, bias_aware)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, event: Any = None) -> float:
        """Compute the `concordance` of the risk scores with observed times.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Test rows.
        y, sample_weight, event : array-like of shape (n_rows,)
            As in `fit`.

        Returns
        -------
        float
            0.5 for a random order, and 1 for a perfect one.
        """
        return concordance(self.predict(X), y, sample_weight, event=event)

    def __sklearn_tags__(self) -> Tags:
        tags = mark_as_regressor(super().__sklearn_tags__())
        tags.target_tags.positive_only = True
        return tags

    @override
    def _train(
        self, backend: TrainingBackend, data: TrainingData, y: Any, event: Any = None
    ) -> FittedForest:
        time, event = check_survival(y, event, data.row_count)
        options = self.make_options(data) | {"by_leaf": self.method == "leaf_hazards"}
        context = self._get_context()
        model = backend.fit_model("survival", data, options, context, y=time, event=event)
        return self._make_fitted_forest(model, data.schema)

    @override
    def _compute_oob_score(self, query: _core.Query) -> float:
        fitted = self.get_fitted_forest()
        time, event = fitted.model.targets.T
        weights = get_loss_weights(fitted.model, None)
        return concordance(fitted.predict(query), time, weights, event=event)

    def _predict_curves(
        self,
        query: _core.Query,
        times: Any,
        with_std_error: bool,
        bias_aware: bool,
        is_hazard: bool = False,
    ) -> Any:
        fitted = self.get_fitted_forest()
        grid = self.event_times_ if times is None else check_grid(times, "times")
        sorted_times, indices = np.unique(grid, return_inverse=True)
        columns = slice(None) if np.array_equal(sorted_times, grid) else indices.reshape(grid.shape)

        def compute_curves(query: _core.Query) -> np.ndarray:
            return predict_curves(fitted, query, sorted_times, is_hazard)[:, columns]

        if not with_std_error:
            return compute_curves(query)
        bounds = (0.0, np.inf) if is_hazard else PROBABILITY_BOUNDS
        # A hazard near 0 is about the probability of an event, so it has the same smallest error.
        return fitted.estimate_statistic(query, compute_curves, bias_aware, bounds, grid > 0)

    @classmethod
    @override
    def _can_load_model(cls, model: _core.Model) -> bool:
        return model.type_name == "survival" and (model.honest or model.group_size > 1)


@define_estimator
class RandomSurvivalForest(SurvivalForest):
    """The classic random survival forest (Ishwaran, Kogalur, Blackstone and Lauer 2008).

    It is a `SurvivalForest` with other defaults: the bootstrap, no honesty and small leaves. It
    adapts better to a strong signal, and has no standard errors.

    Parameters
    ----------
    {parameters}
    """

    n_estimators: int = define_parameter(default=500, kw_only=False)
    max_features: int | float | str | None = define_parameter(default="sqrt")
    min_samples_split: int | float = define_parameter(default=6)
    min_samples_leaf: int | float = define_parameter(default=5)
    max_samples: int | float | None = define_parameter(default=None)
    bootstrap: bool = define_parameter(default=True)
    honesty: bool = define_parameter(default=False)
    balance: float = define_parameter(default=0.0)

    @classmethod
    @override
    def _can_load_model(cls, model: _core.Model) -> bool:
        is_survival = Capability.SURVIVAL_CURVES in model.capabilities
        return is_survival and not super()._can_load_model(model)

    @classmethod
    @override
    def _infer_parameters(cls, model: _core.Model) -> dict[str, Any]:
        # The model type stores this parameter.
        method = "leaf_hazards" if model.type_name == "leaf_hazards" else cls.method
        return super()._infer_parameters(model) | {"method": method}
