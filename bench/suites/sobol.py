"""Sobol-MDA against the known total Sobol indices of correlated interactions.

Average over samples with ``--splits``. Permutation importance is shown over twice the variance of
y, which is the same index where columns are independent.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import weald
from bench.case import Case, Source
from bench.implementations import PythonImplementation, define_weald
from bench.task import Task


def make_task(source: Source) -> Task:
    sample = weald.datasets.make_correlated_interactions(3000, random_state=source.seed)
    return Task(sample.X, sample.y, sample.X[:5], sample.sobol_indices)


def fit_and_measure(measure: str, forest: Any, task: Task) -> None:
    values = getattr(weald, measure)(forest.fit(task.X, task.y), task.X, task.y).values
    forest.indices_ = values if measure == "sobol_mda" else values / (2 * task.y.var())


def get_indices(forest: Any, _: Any) -> np.ndarray:
    return forest.indices_


def score_recovery(truth: np.ndarray, values: np.ndarray) -> dict[str, float]:
    is_above = truth[:, None] > truth + 1e-9
    return {
        "largest error": np.abs(values - truth).max(),
        "ranked rightly": float((values[:, None] > values)[is_above].all()),
    } | {f"x{column}": value for column, value in enumerate(values)}


def define_measure(name: str, measure: str, **params: Any) -> PythonImplementation:
    forest = define_weald("RandomForestRegressor", get_indices, **params)
    return replace(forest, name=name, fit=partial(fit_and_measure, measure))


MEASURES = [
    define_measure("Sobol-MDA", "sobol_mda"),
    define_measure("Sobol-MDA, max_features=2", "sobol_mda", max_features=2),
    define_measure("permutation", "oob_permutation_importance"),
]
CASES = [Case("correlated interactions", make_task, 300, score_recovery, MEASURES, repeat=False)]
