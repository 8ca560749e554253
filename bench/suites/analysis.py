"""The tour's analysis against grf's quantile fit alone, and the two methods of MMD importance.

For weald, "fit" in the tour is the fit, three intervals and projected importance. In the other
case, "predict" is the importance.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import weald
from bench.case import Case, Source
from bench.metrics import score_first_crps
from bench.suites.distribution import GRF, WEALD, make_shift_task
from bench.task import Task
from weald.datasets import make_mean_scale_shift


def make_missing_task(source: Source) -> Task:
    sample = make_mean_scale_shift(11_000, missing=True, random_state=source.seed)
    return Task(sample.X[:10_000], sample.y[:10_000], sample.X[10_000:], sample.y[10_000:])


def fit_and_analyze(model: Any, task: Task) -> None:
    model.fit(task.X, task.y)
    weald.confidence_interval(
        model, task.X_test[:1], lambda d: np.c_[d.mean(), d.quantile([0.05, 0.95])]
    )
    weald.mmd_importance(model, task.X, task.y)


def fit_and_store_data(model: Any, task: Task) -> None:
    model.fit(task.X, task.y)
    model.training = task.X, task.y


def compute_importance(method: str, model: Any, _: Any) -> np.ndarray:
    return weald.mmd_importance(model, *model.training, method=method).values


def score_recovery(_: np.ndarray, values: np.ndarray) -> dict[str, float]:
    return {"min relevant": values[:2].min(), "max irrelevant": values[2:].max()}


ANALYSIS = replace(WEALD, fit=fit_and_analyze)
TOUR = [
    replace(ANALYSIS, name=f"weald, {trees} trees", params={"n_estimators": trees})
    for trees in (2000, 500)
]
METHODS = [
    replace(WEALD, name=name, fit=fit_and_store_data, predict=partial(compute_importance, name))
    for name in ("projected", "refit")
]
WIDE = partial(make_shift_task, 2000, columns=100)

CASES = [
    Case("tour", make_missing_task, 500, score_first_crps, [*TOUR, GRF]),
    Case("importance, 100 columns", WIDE, 500, score_recovery, METHODS),
]
