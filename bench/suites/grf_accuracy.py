"""Error and interval coverage of the non-causal honest forests, against the simulation's truth.

Run it with ``--splits N``, which averages over N samples. grf has no standard errors for quantiles
and survival curves, so there only weald's coverage is shown.
"""

from functools import partial
from typing import Any

import numpy as np

from bench import data
from bench.case import Case, Source
from bench.implementations import NO_OOB, define_grf, define_weald, predict_with_std_error
from bench.metrics import score_rmse
from bench.suites.generalized import QUANTILES, define_pair, split_simulation
from bench.task import Task
from weald import datasets

ROWS = 2000
TREES = 500
TIMES = np.array([0.25, 0.5, 1.0, 1.5, 2.0])

DESIGNS = {
    f"{shift} shift": partial(datasets.make_distribution_shift, shift=shift)
    for shift in ("mean", "scale", "shape")
} | {"linear mean": datasets.make_correlated_mean_scale, "Weibull": datasets.make_survival}


def make_design_task(design: str, estimand: str, source: Source) -> Task:
    sample = DESIGNS[design](ROWS + data.TEST_ROWS, random_state=source.seed)
    return split_simulation(sample, estimand, ROWS, TIMES)


def predict_survival_with_std_error(model: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
    return model.predict_survival(X, TIMES, return_std_error=True)


# Name: the designs, weald's implementation and grf's.
FORESTS = {
    "regression": (
        ["mean shift"],
        *define_pair("RegressionForest", "regression_forest", f"X, y, {NO_OOB}"),
    ),
    "probability": (
        ["scale shift"],
        *define_pair("ProbabilityForest", "probability_forest", f"X, factor(y), {NO_OOB}"),
    ),
    "quantile": (
        ["mean shift", "scale shift", "shape shift"],
        define_weald("QuantileForest", predict_with_std_error, quantiles=QUANTILES),
        define_grf("quantile_forest", "X, y"),
    ),
    "local linear": (
        ["mean shift", "linear mean"],
        *define_pair("LocalLinearForest", "ll_regression_forest", "X, y"),
    ),
    "boosted": (
        ["mean shift", "linear mean"],
        define_weald("BoostedForest"),
        define_grf("boosted_regression_forest", "X, y"),
    ),
    "survival": (
        ["Weibull"],
        define_weald("SurvivalForest", predict_survival_with_std_error),
        define_grf(
            "survival_forest", f"X, y, event, {NO_OOB}", f"failure.times = c{(*TIMES.tolist(),)}"
        ),
    ),
}

CASES = [
    Case(
        f"{name}, {design}",
        partial(make_design_task, design, name),
        TREES,
        score_rmse,
        implementations,
        repeat=False,
    )
    for name, (designs, *implementations) in FORESTS.items()
    for design in designs
]
