"""The forest for a linear model whose coefficients vary."""

from typing import Any

from weald import _core
from weald._data.limits import check_limit
from weald._utils.parameters import define_estimator
from weald.forests.causal.assignment import estimate_assignment, estimate_dose_assignment
from weald.forests.causal.base import EffectForest, define_stabilize
from weald.forests.causal.nuisance import NuisanceFitter
from weald.forests.causal.residualized import ResidualizedData, read_columns


@define_estimator
class LinearModelForest(EffectForest):
    """A forest for the coefficients b(x) of ``y = c(x) + treatment @ b(x) + noise``.

    `treatment` has the shape (n_samples,) or (n_samples, n_treatments), with at most 64 columns.
    An estimate has an output axis if y is 2-D, and then a treatment axis if the treatment is.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {effect_attributes}

    Examples
    --------
    >>> X, doses = np.random.default_rng(0).normal(size=(2, 500, 2))
    >>> y = (X * doses).sum(axis=1)
    >>> weald.LinearModelForest(200).fit(X, y, treatment=doses).predict(X[:5]).shape
    (5, 2)
    """

    native_model_types = ("effects",)

    stabilize: bool = define_stabilize(default=False)

    def _residualize_data(self, fitter: NuisanceFitter, y: Any, treatment: Any) -> ResidualizedData:
        response, output_names = read_columns(fitter, y)
        doses, names = read_columns(fitter, treatment, "treatment", "w")
        check_limit(len(names or ()), _core.MAX_TREATMENTS, "treatment", "columns")
        estimate = estimate_assignment if names is None else estimate_dose_assignment
        assignment = estimate(fitter, doses, "treatment")
        outcomes = fitter.compute_residuals("y_hat", response, assignment.residuals)
        inputs = {"y": outcomes, "treatment": assignment.residuals}
        options = {"stabilize": self.stabilize}
        return ResidualizedData(outcomes, assignment, inputs, options, output_names, names)

    @classmethod
    def _can_load_model(cls, model: _core.Model) -> bool:
        return super()._can_load_model(model) and model.parameters["treatment_count"] > 1
