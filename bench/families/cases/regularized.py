"""Regularized forests and RRF. Each prediction ends with the size of the selection."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bench.case import Source
from bench.families.comparison import Comparison, Kind, define_r
from bench.implementations import define_weald
from bench.metrics import Metric, score_classes, score_rmse
from bench.task import Task

RRF = define_r(
    "RRF",
    "RRF(X, y, ntree = trees)",
    "c(as.numeric(as.character(predict(model, X_test))), length(model$feaSet))",
)


def predict_with_size(model: Any, X: Any) -> np.ndarray:
    return np.append(model.predict(X), len(model.selected_features_))


def score_with_size(metric: Metric, target: np.ndarray, output: np.ndarray) -> dict[str, float]:
    return metric(target, output[:-1]) | {"selected": output[-1]}


def make_friedman(kind: Kind, source: Source) -> Task:
    """Friedman's first function, of 5 among 100 columns. The classes are its two halves."""
    rng = np.random.default_rng(source.seed)
    X = rng.uniform(size=(3000, 100))
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + X[:, 3:5] @ [10, 5]
    y += rng.normal(size=len(y))
    y = (y > np.median(y)).astype(int) if kind == "classification" else y / y.std()
    return Task(X[:1000], y[:1000], X[1000:], y[1000:])


def list_comparisons(name: str, kind: Kind, metric: Metric) -> list[Comparison]:
    define_forest = partial(define_weald, f"RegularizedForest{name}", predict_with_size)
    # The baseline has RRF's node size, which for regression is also weald's default.
    forests = [define_forest()]
    if kind == "classification":
        forests = [define_forest(min_samples_split=2), replace(define_forest(), name="defaults")]
    tables = Comparison(
        f"regularized {name.lower()}",
        kind,
        [*forests, RRF],
        max_rows=2000,
        metric=partial(score_with_size, metric),
    )
    simulation = replace(
        tables,
        name=f"{tables.name}, simulated",
        implementations=[forests[0], replace(define_forest(guidance=0.5), name="guided"), RRF],
        designs={"5 relevant columns": partial(make_friedman, kind)},
    )
    return [tables, simulation]


COMPARISONS = [
    *list_comparisons("Classifier", "classification", score_classes),
    *list_comparisons("Regressor", "regression", score_rmse),
]
