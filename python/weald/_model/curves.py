"""The curves of a survival model."""

from typing import Literal

import numpy as np

from weald import _core
from weald._model.fitted_forest import FittedForest

type Curve = Literal["kaplan_meier", "nelson_aalen", "cumulative_hazard"]


def get_survival_curve(fitted: FittedForest) -> Curve:
    """Return the core's name for the estimator of survival that the fitted `method` uses."""
    return "kaplan_meier" if fitted.parameters["method"] == "kaplan_meier" else "nelson_aalen"


def predict_curves(
    fitted: FittedForest, query: _core.Query, sorted_times: np.ndarray, is_hazard: bool = False
) -> np.ndarray:
    """Return rows × times of the survival by the fitted `method`, or of the cumulative hazard."""
    curve: Curve = "cumulative_hazard" if is_hazard else get_survival_curve(fitted)
    return _core.predict_survival_curves(fitted.model, query, sorted_times, curve, fitted.context)
