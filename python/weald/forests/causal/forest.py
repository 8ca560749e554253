"""The causal forest."""

from typing import Any

from weald import _core
from weald._utils.parameters import define_estimator
from weald.forests.causal.assignment import estimate_assignment
from weald.forests.causal.base import EffectForest, define_stabilize
from weald.forests.causal.nuisance import NuisanceFitter
from weald.forests.causal.residualized import ResidualizedData, read_columns


@define_estimator
class CausalForest(EffectForest):
    """A forest for how the effect of a binary or continuous treatment varies with X.

    The outcome and the treatment are centred on their conditional means, and trees split where
    the slope of one on the other changes (Athey, Tibshirani and Wager 2019). The slope is a causal
    effect if X includes every confounder.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {effect_attributes}

    Examples
    --------
    >>> data = weald.datasets.make_treatment_effect(500)
    >>> forest = weald.CausalForest(200).fit(data.X, data.y, treatment=data.treatment)
    >>> effect, std_error = forest.predict(data.X[:5], return_std_error=True)
    >>> average = forest.average_treatment_effect()
    """

    native_model_types = ("effects",)

    stabilize: bool = define_stabilize()

    def _residualize_data(self, fitter: NuisanceFitter, y: Any, treatment: Any) -> ResidualizedData:
        response, output_names = read_columns(fitter, y)
        assignment = estimate_assignment(fitter, treatment, "treatment")
        outcomes = fitter.compute_residuals("y_hat", response, assignment.residuals)
        inputs = {"y": outcomes, "treatment": assignment.residuals}
        options = {"stabilize": self.stabilize}
        return ResidualizedData(outcomes, assignment, inputs, options, output_names)

    @classmethod
    def _can_load_model(cls, model: _core.Model) -> bool:
        return super()._can_load_model(model) and model.parameters["treatment_count"] == 1
