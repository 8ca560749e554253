"""The forest for effects that an instrument identifies."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from weald._data.validation import check_vector
from weald._model.backend import LOCAL_BACKEND
from weald._utils.constraints import FloatRange
from weald._utils.parameters import define_estimator, define_parameter
from weald._utils.warnings import warn
from weald.forests.causal.assignment import estimate_assignment, validate_nonconstant
from weald.forests.causal.base import EffectForest, define_stabilize
from weald.forests.causal.nuisance import NuisanceFitter
from weald.forests.causal.overlap import OverlapWarning
from weald.forests.causal.residualized import ResidualizedData, read_columns
from weald.forests.causal.summaries import get_effect_scores
from weald.forests.causal.variation import Arms, AssignedVariables, Doses

# The scores divide by the compliance, so it needs many trees however small the forest is.
_COMPLIANCE_TREES = 500
_MIN_RELATIVE_COMPLIANCE = 0.1


@define_estimator
class InstrumentalForest(EffectForest):
    """A forest for the effect of a treatment that is confounded, given an instrument that is not.

    The estimate is ``cov(y, instrument | x) / cov(treatment, instrument | x)``: the effect on
    the rows at x whose treatment follows the instrument (Athey, Tibshirani and Wager 2019).

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {effect_attributes}

    Examples
    --------
    >>> data = weald.datasets.make_instrumented_effect(1000)
    >>> forest = weald.InstrumentalForest(200, random_state=0)
    >>> forest = forest.fit(data.X, data.y, treatment=data.treatment, instrument=data.instrument)
    >>> average = forest.average_treatment_effect()
    """

    __metadata_request__fit = {"treatment": True, "instrument": True}  # noqa: RUF012
    __metadata_request__score = {"treatment": True, "instrument": True}  # noqa: RUF012

    native_model_types = ("instrumented",)
    # The effect that predicts the outcome best is the confounded one.
    tuning_loss = None
    _forest_type = "instrumental"
    _nuisance_names = (
        "y_hat",
        "treatment_hat",
        "instrument_hat",
        "instrument_variance",
        "compliance",
    )

    stabilize: bool = define_stabilize()
    reduced_form_weight: float = define_parameter(
        FloatRange(0, 1),
        "For splitting only, mix this fraction of the treatment into the instrument.",
        default=0.0,
    )

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        treatment: Any,
        instrument: Any,
        clusters: Any = None,
        y_hat: Any = None,
        treatment_hat: Any = None,
        instrument_hat: Any = None,
        instrument_variance: Any = None,
        compliance: Any = None,
    ) -> Self:
        """Residualize the data, grow the forest and compute each row's score.

        Parameters
        ----------
        {X}
        {outcomes}
        {sample_weight}
        {treatment}
        instrument : array-like of shape (n_samples,)
            Binary or continuous. It must affect y through the treatment alone.
        {clusters}
        y_hat, treatment_hat, instrument_hat : float or array-like, default=None
            Estimates of the three conditional means given X, computed out of sample. By
            default they are out-of-bag predictions of regression forests.
        instrument_variance : float or array-like of shape (n_samples,), default=None
            The same for the conditional variance of a continuous instrument.
        compliance : float or array-like of shape (n_samples,), default=None
            The same for the instrument's effect on the treatment, by default from a causal forest.
        """
        return self.fit_with_backend(
            LOCAL_BACKEND,
            X,
            y,
            sample_weight,
            clusters,
            treatment=treatment,
            instrument=instrument,
            y_hat=y_hat,
            treatment_hat=treatment_hat,
            instrument_hat=instrument_hat,
            instrument_variance=instrument_variance,
            compliance=compliance,
        )

    def _residualize_data(
        self, fitter: NuisanceFitter, y: Any, treatment: Any, instrument: Any
    ) -> ResidualizedData:
        response, output_names = read_columns(fitter, y)
        doses = fitter.overwrite_dropped_rows(check_vector(treatment, len(response), "treatment"))
        validate_nonconstant(doses, "treatment")
        assignment = estimate_assignment(fitter, instrument, "instrument")
        instruments = assignment.residuals
        outcomes = fitter.compute_residuals("y_hat", response, instruments)
        treatments = fitter.compute_residuals("treatment_hat", doses, instruments)
        compliance = _estimate_compliance(fitter, treatments, instruments)[:, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            assignment = replace(assignment, debiasing=assignment.debiasing / compliance)
        inputs = {"y": outcomes, "treatment": treatments, "instrument": instruments}
        options = {"stabilize": self.stabilize, "reduced_form_weight": self.reduced_form_weight}
        instrumented = treatments, compliance * instruments
        return ResidualizedData(
            outcomes, assignment, inputs, options, output_names, instrumented=instrumented
        )

    def _get_assigned_variables(self) -> AssignedVariables:
        fitted = self.get_fitted_forest()
        arms = get_effect_scores(fitted).arms
        treatments, instruments = fitted.model.targets[:, -2:].T
        return [
            Doses("instrument", self.nuisances_["instrument_hat"], instruments)
            if arms is None
            else Arms("instrument", arms, ["low instrument", "high instrument"]),
            Doses("treatment", self.nuisances_["treatment_hat"], treatments),
        ]


def _estimate_compliance(
    fitter: NuisanceFitter, treatments: np.ndarray, instruments: np.ndarray
) -> np.ndarray:
    name = "compliance"
    compliance = fitter.read_user_estimate(name, (len(treatments),))
    if compliance is None:
        options = {"trees": _COMPLIANCE_TREES}
        model = fitter.fit_model(name, "effects", options, y=treatments, treatment=instruments)
        # The estimate is NaN where the instrument does not vary, and so has no effect.
        compliance = fitter.store_estimate(name, np.nan_to_num(fitter.predict_oob(model)[:, 0]))
    values = compliance[fitter.data.kept_mask]
    threshold = _MIN_RELATIVE_COMPLIANCE * np.abs(values).mean()
    if weak_count := np.count_nonzero(values * np.sign(values.mean()) <= threshold):
        message = (
            f"Weak instrument: for {weak_count:,} of {len(values):,} rows its effect on the "
            "treatment is near 0 or of the opposite sign, so their effects and scores are "
            "unstable. Average over a subset where nuisances_['compliance'] is far from 0."
        )
        warn(message, OverlapWarning)
    return compliance
