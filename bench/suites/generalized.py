"""Every forest of grf: fit, then predict 1,000 rows, with variances where grf has them.

Accuracy is against the simulation's truth. grf computes out-of-bag predictions only for the
forests of effects, where both libraries' fits include the doubly robust scores.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bench import data
from bench.case import Case, Source
from bench.implementations import (
    NO_OOB,
    Implementation,
    define_econml,
    define_grf,
    define_weald,
    predict_survival,
    predict_with_std_error,
)
from bench.metrics import LEVELS, score_rmse
from bench.task import Task
from weald import datasets

QUANTILES = [0.1, 0.5, 0.9]
THRESHOLDS = np.array([-0.5, 1.0])
TIMES = 2 * LEVELS
HORIZON = 1.5
SCORES = "scores <- get_scores(model)"
SURVIVAL_CURVES = partial(predict_survival, times=TIMES)


def draw_sample(make: Any, rows: int, source: Source, test_rows: int = data.TEST_ROWS) -> Any:
    return make(rows + test_rows, 10, random_state=source.seed)


def split_simulation(sample: Any, estimand: str, rows: int, times: np.ndarray = TIMES) -> Task:
    """Train on the first rows, and score the others against the true value of the estimand."""
    distribution, y = sample.law(sample.X), sample.y
    if estimand == "survival":
        truth = distribution.sf(times[:, None]).T
    elif estimand == "probability":
        truth = np.diff(distribution.cdf(THRESHOLDS[:, None]).T, prepend=0, append=1)
        y = np.digitize(y, THRESHOLDS)
    elif estimand == "quantile":
        truth = distribution.ppf(np.c_[QUANTILES]).T
    else:
        truth = distribution.mean()
    return data.split_task(sample.X, y, rows, truth, event=sample.event)


def make_task(make: Any, estimand: str, rows: int, source: Source) -> Task:
    return split_simulation(draw_sample(make, rows, source), estimand, rows)


def make_effects(make: Any, rows: int, source: Source, test_rows: int = data.TEST_ROWS) -> Task:
    sample = draw_sample(make, rows, source, test_rows)
    columns = {name: getattr(sample, name) for name in ("treatment", "instrument", "event")}
    return data.split_task(sample.X, sample.y, rows, sample.effect(sample.X), **columns)


def make_survival_effects(rows: int, source: Source) -> Task:
    task = make_effects(partial(datasets.make_causal_survival, horizon=HORIZON), rows, source)
    # grf holds matrices of rows by distinct times, so the times are rounded.
    return replace(task, y=np.ceil(100 * task.y) / 100)


def make_two_effects(arms: bool, rows: int, source: Source) -> Task:
    """Simulate three arms, or two continuous treatments."""
    rng = np.random.default_rng(source.seed)
    size = rows + data.TEST_ROWS
    X = rng.standard_normal((size, 10))
    treatment = rng.integers(3, size=size) if arms else rng.standard_normal((size, 2))
    doses = np.eye(3)[treatment, 1:] if arms else treatment
    truth = np.maximum(X[:, :2], 0)
    y = X[:, 2] + (doses * truth).sum(axis=1) + rng.standard_normal(size)
    return data.split_task(X, y, rows, truth, treatment=treatment)


def define_pair(
    estimator: str, function: str, arguments: str, after_fit: str = "", **params: Any
) -> list[Implementation]:
    """Return weald's forest and grf's, both predicting with standard errors."""
    peer = define_grf(function, arguments, variance=True, after_fit=after_fit)
    return [define_weald(estimator, predict_with_std_error, **params), peer]


def define_causal_survival(extra_arguments: str = "", after_fit: str = "") -> list[Implementation]:
    arguments = f"X, y, treatment, event, horizon = {HORIZON}, fast.logrank = TRUE{extra_arguments}"
    names = "CausalSurvivalForest", "causal_survival_forest"
    return define_pair(*names, arguments, after_fit, horizon=HORIZON)


# econml's forest neither centres nor scores, so it does less work than the other two.
ECONML = define_econml(min_samples_split=6, max_samples=0.5, max_features=None)

# Name: the task, the tree counts at 2,000 and at 20,000 rows, and the implementations.
FORESTS = {
    "regression": (
        partial(make_task, datasets.make_mean_scale_shift, "mean"),
        (1000, 300),
        define_pair("RegressionForest", "regression_forest", f"X, y, {NO_OOB}"),
    ),
    "multi-regression": (
        partial(make_task, datasets.make_uniform_responses, "mean"),
        (1000, 300),
        [
            define_weald("RegressionForest"),
            define_grf("multi_regression_forest", f"X, y, {NO_OOB}"),
        ],
    ),
    "probability": (
        partial(make_task, datasets.make_mean_scale_shift, "probability"),
        (1000, 300),
        define_pair("ProbabilityForest", "probability_forest", f"X, factor(y), {NO_OOB}"),
    ),
    "quantile": (
        partial(make_task, datasets.make_mean_scale_shift, "quantile"),
        (1000, 300),
        [
            define_weald("QuantileForest", quantiles=QUANTILES),
            define_grf("quantile_forest", "X, y"),
        ],
    ),
    "local linear": (
        partial(make_task, datasets.make_correlated_mean_scale, "mean"),
        (500, 100),
        define_pair("LocalLinearForest", "ll_regression_forest", "X, y"),
    ),
    "boosted": (
        partial(make_task, datasets.make_correlated_mean_scale, "mean"),
        (500, 200),
        [define_weald("BoostedForest"), define_grf("boosted_regression_forest", "X, y")],
    ),
    "causal": (
        partial(make_effects, datasets.make_treatment_effect),
        (1000, 200),
        [*define_pair("CausalForest", "causal_forest", "X, y, treatment", SCORES), ECONML],
    ),
    "instrumental": (
        partial(make_effects, datasets.make_instrumented_effect),
        (1000, 200),
        define_pair(
            "InstrumentalForest", "instrumental_forest", "X, y, treatment, instrument", SCORES
        ),
    ),
    "multi-arm": (
        partial(make_two_effects, True),
        (1000, 200),
        define_pair(
            "MultiArmCausalForest", "multi_arm_causal_forest", "X, y, factor(treatment)", SCORES
        ),
    ),
    "linear model": (
        partial(make_two_effects, False),
        (1000, 200),
        define_pair("LinearModelForest", "lm_forest", "X, y, treatment"),
    ),
    "survival": (
        partial(make_task, datasets.make_survival, "survival"),
        (1000, 300),
        [
            define_weald("SurvivalForest", SURVIVAL_CURVES, min_samples_split=16),
            define_grf(
                "survival_forest",
                f"X, y, event, min.node.size = 15, fast.logrank = TRUE, {NO_OOB}",
                f"failure.times = c{tuple(TIMES.tolist())}",
            ),
        ],
    ),
    "causal survival": (
        make_survival_effects,
        (1000, 200),
        define_causal_survival(after_fit=SCORES),
    ),
}

CASES = [
    Case(f"{name} {rows // 1000}k", partial(task, rows), tree_count, score_rmse, implementations)
    for name, (task, tree_counts, implementations) in FORESTS.items()
    for rows, tree_count in zip((2000, 20_000), tree_counts, strict=True)
]
