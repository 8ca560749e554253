"""What TunedForest gains on each kind of forest, against the truth of simulations.

Run it with ``--splits N``, which averages over N samples. Distributions are in the crps suites.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bench.case import Case
from bench.implementations import (
    define_weald,
    predict_proba,
    predict_survival,
    predict_values,
    predict_with_std_error,
)
from bench.metrics import score_rmse
from bench.suites.generalized import make_effects
from bench.suites.grf_accuracy import ROWS, TIMES, TREES, make_design_task
from weald import TunedForest, datasets


def tune_with_intervals(forest: Any) -> TunedForest:
    return TunedForest(forest, keep_intervals=True)


def score_tuned(target: np.ndarray, prediction: Any) -> dict[str, float]:
    """Add the mean width of 95% intervals to `score_rmse`, if there are standard errors."""
    widths = {"width": 3.92 * prediction[1].mean()} if isinstance(prediction, tuple) else {}
    return score_rmse(target, prediction) | widths


def make_case(name: str, make_task: Any, estimator: str, predict: Any = predict_values) -> Case:
    plain = define_weald(estimator, predict)
    implementations = [plain, replace(plain, name="weald tuned", wrapper="weald.TunedForest")]
    if predict is predict_with_std_error:
        wrapper = f"{__name__}.tune_with_intervals"
        implementations.append(replace(plain, name="weald keep_intervals", wrapper=wrapper))
    return Case(name, make_task, TREES, score_tuned, implementations, repeat=False)


STEP = partial(make_design_task, "mean shift", "regression")
LINEAR = partial(make_design_task, "linear mean", "regression")
CLASSES = partial(make_design_task, "scale shift", "probability")
SURVIVAL = partial(make_design_task, "Weibull", "survival")
EFFECT = partial(make_effects, datasets.make_treatment_effect, ROWS)

CASES = [
    make_case("classic regressor", LINEAR, "RandomForestRegressor"),
    make_case("probability", CLASSES, "ProbabilityForest", predict_proba),
    make_case("classic classifier", CLASSES, "RandomForestClassifier", predict_proba),
    make_case("survival", SURVIVAL, "SurvivalForest", partial(predict_survival, times=TIMES)),
    make_case("intervals, mean shift", STEP, "RegressionForest", predict_with_std_error),
    make_case("intervals, linear mean", LINEAR, "RegressionForest", predict_with_std_error),
    make_case("intervals, distributional", LINEAR, "DistributionalForest", predict_with_std_error),
    make_case("intervals, causal", EFFECT, "CausalForest", predict_with_std_error),
]
