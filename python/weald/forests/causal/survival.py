"""The causal forest for right-censored times."""

from typing import Any, Self

import numpy as np

from weald._data.limits import check_magnitude
from weald._data.validation import check_survival
from weald._model.backend import LOCAL_BACKEND
from weald._utils.constraints import NONE, Choice, FloatRange, ParameterError
from weald._utils.parameters import define_estimator, define_parameter
from weald.forests.causal.assignment import estimate_assignment
from weald.forests.causal.base import EffectForest, define_stabilize
from weald.forests.causal.censoring import FollowUp, estimate_pseudo_outcomes
from weald.forests.causal.nuisance import NuisanceFitter
from weald.forests.causal.residualized import ResidualizedData


@define_estimator
class CausalSurvivalForest(EffectForest):
    """A forest for a treatment's effect on a right-censored survival time.

    Survival forests for the event and for censoring turn each time into a doubly robust
    pseudo-outcome (Cui, Kosorok, Sverdrup, Wager and Zhu 2023). Censoring must be independent of
    the event time, given X and the treatment.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {effect_attributes}

    Examples
    --------
    >>> data = weald.datasets.make_causal_survival(500, horizon=1.5)
    >>> forest = weald.CausalSurvivalForest(200, horizon=1.5, random_state=0)
    >>> forest = forest.fit(data.X, data.y, treatment=data.treatment, event=data.event)
    >>> average = forest.average_treatment_effect()
    """

    __metadata_request__fit = {"treatment": True, "event": True}  # noqa: RUF012
    __metadata_request__score = {"treatment": True, "event": True}  # noqa: RUF012

    native_model_types = ("ratio",)
    tuning_loss = "ratio_loss"
    _forest_type = "causal_survival"
    _nuisance_names = ("y_hat", "y_uncensored", "treatment_hat", "treatment_variance")

    stabilize: bool = define_stabilize()
    horizon: float | None = define_parameter(
        FloatRange(0, ends="()") | NONE,
        "The time up to which survival counts. It is required, and many rows must be followed "
        "that long.",
        default=None,
    )
    estimand: str = define_parameter(
        Choice("restricted_mean", "survival_probability"),
        "The effect is on the mean of min(time, horizon), or on the probability of surviving "
        "beyond the horizon.",
        default="restricted_mean",
    )

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        treatment: Any,
        clusters: Any = None,
        event: Any = None,
        y_hat: Any = None,
        y_uncensored: Any = None,
        treatment_hat: Any = None,
        treatment_variance: Any = None,
    ) -> Self:
        """Residualize the data, grow the forest and compute each row's score.

        Parameters
        ----------
        {X}
        {time}
        {sample_weight}
        {treatment}
        {clusters}
        {event}
        y_hat, y_uncensored : array-like of shape (n_samples,), default=None
            The conditional mean of the outcome given X, and each row's pseudo-outcome, as in
            `nuisances_` of a fit with the same horizon and estimand.
        treatment_hat : float or array-like of shape (n_samples,), default=None
            An estimate of the conditional mean of the treatment given X, computed out of sample.
            By default it is the out-of-bag prediction of a regression forest.
        {treatment_variance}
        """
        return self.fit_with_backend(
            LOCAL_BACKEND,
            X,
            y,
            sample_weight,
            clusters,
            treatment=treatment,
            event=event,
            y_hat=y_hat,
            y_uncensored=y_uncensored,
            treatment_hat=treatment_hat,
            treatment_variance=treatment_variance,
        )

    def _residualize_data(
        self, fitter: NuisanceFitter, y: Any, treatment: Any, event: Any = None
    ) -> ResidualizedData:
        if self.horizon is None:
            raise ParameterError("CausalSurvivalForest needs horizon, a time above 0; got None.")
        data = fitter.data
        time, event = map(fitter.overwrite_dropped_rows, check_survival(y, event, data.row_count))
        check_magnitude(np.minimum(time, self.horizon), "y")
        is_mean = self.estimand == "restricted_mean"
        follow_up = FollowUp.from_times(time, event, data.kept_mask, self.horizon, is_mean)
        assignment = estimate_assignment(fitter, treatment, "treatment")
        pseudo_outcomes = fitter.read_user_estimate("y_uncensored", time.shape)
        if pseudo_outcomes is None:
            pseudo_outcomes = estimate_pseudo_outcomes(fitter, follow_up, assignment)
            fitter.store_estimate("y_uncensored", pseudo_outcomes)
        centred = assignment.residuals
        outcomes = fitter.compute_residuals("y_hat", pseudo_outcomes, centred)
        terms = np.c_[centred * outcomes, centred**2, centred, follow_up.is_observed]
        return ResidualizedData(outcomes, assignment, {"y": terms}, {"stabilize": self.stabilize})
