"""The loss by which permutation importance scores the trees of each kind of forest."""

from dataclasses import dataclass

import numpy as np

from weald import _core
from weald._model.capabilities import Capability
from weald._model.fitted_forest import FittedForest
from weald._utils.scaling import compute_std
from weald.importance._regressions import (
    LinearTrend,
    SlopeRegression,
    make_effect_regression,
    make_hazard_regression,
    standardize_columns,
)

#: The values of the argument `loss`, and their names in a result.
LOSS_NAMES = {
    "squared_error": "squared error",
    "brier_score": "Brier score",
    "misclassification": "misclassification",
    "crps": "CRPS",
    "r_loss": "R-loss",
    "hazard_error": "hazard error",
}


@dataclass(frozen=True)
class Loss:
    """The losses of equally large, consecutive stages of trees. Their increases are summed."""

    stages: list[_core.TreeLoss]
    #: A loss of 1 is ``unit ** degree`` in the units of y.
    unit: float = 1.0
    degree: int = 2
    trend: LinearTrend | None = None

    @classmethod
    def from_regression(cls, model: _core.Model, regression: SlopeRegression) -> Loss:
        """Return the squared error of a regression, without units."""
        return cls([regression.make_loss(model)], trend=regression.trend)


def list_losses(fitted: FittedForest) -> list[str]:
    """Return the losses that are defined for a forest, with the default first."""
    capabilities = fitted.capabilities
    if Capability.CLASSES in capabilities:
        return ["brier_score", "misclassification"]
    if Capability.EFFECTS in capabilities:
        return ["r_loss"]
    if Capability.SURVIVAL_CURVES in capabilities:
        return ["hazard_error"]
    required = {"squared_error": Capability.RESPONSE_MEAN, "crps": Capability.DISTRIBUTION}
    return [name for name, capability in required.items() if capability in capabilities]


def make_loss(fitted: FittedForest, name: str) -> Loss:
    """Return one of `list_losses`."""
    model = fitted.model
    if Capability.CLASSES in fitted.capabilities:
        return Loss([_core.TreeLoss.make_brier(model, hard_voting=name == "misclassification")])
    if name == "hazard_error":
        return Loss.from_regression(model, make_hazard_regression(model))
    if name == "r_loss":
        regression = make_effect_regression(fitted)
        unit = float(np.max(regression.scales))
        return Loss([regression.make_loss(model, regression.scales / unit)], unit)
    y = get_responses(model)
    scales = compute_std(y[model.kept_mask])
    unit = float(scales.max())
    if name == "crps":
        scaled = standardize_columns(y, model.kept_mask) * (scales / unit)
        return Loss([_core.TreeLoss.make_crps(model, scaled)], unit, degree=1)
    if (trend := LinearTrend.fit(model)) is not None:
        return Loss(
            [_core.TreeLoss.make_squared_error(model, trend.residuals, [1])], unit, 2, trend
        )
    units = np.full(len(scales), unit)
    # The leaves of a boosted forest store their stage's estimate times the stage count. The first
    # stage alone estimates the mean of y.
    count = model.parameters.get("stage_count", 1)
    stages = [y if stage == 0 else y - y[model.kept_mask].mean(axis=0) for stage in range(count)]
    return Loss(
        [_core.TreeLoss.make_squared_error(model, y * count, units * count) for y in stages], unit
    )


def get_responses(model: _core.Model) -> np.ndarray:
    """Return y, for a forest of means or distributions."""
    return model.targets[:, :1] if "linear_columns" in model.parameters else model.targets
