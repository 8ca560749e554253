"""The causal forest for several treatments, of which each row gets one."""

from typing import Any, Self

import numpy as np

from weald import _core
from weald._data.limits import check_limit
from weald._data.sources import as_array
from weald._data.validation import check_labels, check_vector, get_response_names
from weald._model.backend import LOCAL_BACKEND
from weald._utils.constraints import NONE, ParameterConstraint
from weald._utils.parameters import define_estimator, define_parameter
from weald.forests.base import FittedAttribute
from weald.forests.causal.assignment import check_propensities, make_arm_assignment
from weald.forests.causal.base import EffectForest, define_stabilize
from weald.forests.causal.nuisance import NuisanceFitter
from weald.forests.causal.residualized import ResidualizedData, read_columns


@define_estimator
class MultiArmCausalForest(EffectForest):
    """A forest for the effect of each of several arms against a baseline arm.

    An estimate has an output axis if y is 2-D, and then an entry for each of ``arms_[1:]``.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {effect_attributes}
    arms_ : ndarray
        The baseline, then the other arms in sorted order.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X, arm = rng.normal(size=(500, 2)), rng.choice(["a", "b", "placebo"], 500)
    >>> y = X[:, 0] * (arm == "a") + rng.normal(size=500)
    >>> weald.MultiArmCausalForest(200, baseline="placebo").fit(X, y, treatment=arm).effect_names_
    ('a - placebo', 'b - placebo')
    """

    _nuisance_names = ("y_hat", "treatment_hat")

    stabilize: bool = define_stabilize()
    baseline: Any = define_parameter(
        ParameterConstraint("a label", np.isscalar) | NONE,
        "The arm that the others are compared with. None takes the first in sorted order.",
        default=None,
    )

    arms_ = FittedAttribute[np.ndarray]()

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        treatment: Any,
        clusters: Any = None,
        y_hat: Any = None,
        treatment_hat: Any = None,
    ) -> Self:
        """Residualize the data, grow the forest and compute each row's score.

        Parameters
        ----------
        {X}
        {outcomes}
        {sample_weight}
        treatment : array-like of shape (n_samples,)
            Each row's arm, as a number or text. There may be 65 arms.
        {clusters}
        y_hat : float or array-like, default=None
            An estimate of the conditional mean of y given X, computed out of sample. By default
            it is the out-of-bag prediction of a regression forest.
        treatment_hat : array-like of shape (n_arms,) or (n_samples, n_arms), default=None
            The same for the propensities, with all arms in sorted order, as `predict_proba` has
            them. A data frame whose columns are the arms may have any order.
        """
        arguments = {"treatment": treatment, "y_hat": y_hat, "treatment_hat": treatment_hat}
        return self.fit_with_backend(LOCAL_BACKEND, X, y, sample_weight, clusters, **arguments)

    def _residualize_data(self, fitter: NuisanceFitter, y: Any, treatment: Any) -> ResidualizedData:
        response, output_names = read_columns(fitter, y)
        labels, codes = _read_arms(fitter, treatment)
        order = _order_arms(labels.tolist(), self.baseline)
        propensities = _estimate_propensities(fitter, labels, codes)
        assignment = make_arm_assignment(np.argsort(order)[codes], propensities[:, order])
        outcomes = fitter.compute_residuals("y_hat", response, assignment.residuals)
        inputs = {"y": outcomes, "treatment": assignment.residuals}
        options, arms = {"stabilize": self.stabilize}, labels[order]
        names = [f"{arm} - {arms[0]}" for arm in arms[1:]]
        return ResidualizedData(outcomes, assignment, inputs, options, output_names, names, arms)


def _order_arms(labels: list[Any], baseline: Any) -> list[int]:
    """Return the indices of `labels`, with that of the baseline first."""
    if baseline is not None and baseline not in labels:
        raise ValueError(f"baseline must be one of the arms {labels}, got {baseline!r}.")
    baseline_index = 0 if baseline is None else labels.index(baseline)
    return sorted(range(len(labels)), key=lambda arm: arm != baseline_index)


def _read_arms(fitter: NuisanceFitter, treatment: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted labels of the kept rows, and each row's index among them."""
    if as_array(treatment, "treatment").dtype.kind == "f":  # Arms may be doses such as 0.5.
        values = check_vector(treatment, fitter.data.row_count, "treatment")
    else:
        classes, codes = check_labels(treatment, fitter.data.row_count, "treatment")
        if len(classes) > 1:
            raise ValueError(f"treatment must be one column of arms, got {len(classes)} columns.")
        values = classes[0][codes[:, 0]]
    labels, codes = np.unique(fitter.overwrite_dropped_rows(values), return_inverse=True)
    if len(labels) < 2:
        raise ValueError(
            f"treatment is {labels.tolist()[0]!r} in every row of positive weight, so there is no "
            "effect to estimate. It needs at least two arms."
        )
    check_limit(len(labels), _core.MAX_TREATMENTS + 1, "treatment", "arms")
    return labels, codes


def _estimate_propensities(
    fitter: NuisanceFitter, labels: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    name, arm_names = "treatment_hat", list(map(str, labels))
    propensities = fitter.read_user_estimate(name, (len(codes), len(labels)))
    if fitter.data.clusters is not None:
        indicators = np.eye(len(labels))[codes]
        fitter.select_strata(indicators, "treatment")
        if propensities is None and fitter.strata is not None:
            propensities = fitter.fit_stratified_propensities(name, indicators, fitter.strata)
            return fitter.store_estimate(name, propensities)
    if propensities is None:
        model = fitter.fit_model(name, "classification", {"class_counts": [len(labels)]}, y=codes)
        return fitter.store_estimate(name, fitter.predict_oob(model))
    columns = get_response_names(fitter.user_estimates[name]) or arm_names
    if sorted(columns) == sorted(arm_names):
        order = list(map(columns.index, arm_names))
        propensities = fitter.store_estimate(name, propensities[:, order])
    sums = propensities.sum(axis=1)
    if abs(sums[row := np.abs(sums - 1).argmax()] - 1) > 0.02:
        raise ValueError(f"Each row of {name} must sum to 1, got {sums[row]:g} in row {row}.")
    return check_propensities(propensities, name)
