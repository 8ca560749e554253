"""Breiman's forests and extra-trees, with scikit-learn's defaults."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bench import data
from bench.case import Case, Source
from bench.implementations import (
    define_fastforest,
    define_intelex,
    define_pyfru,
    define_ranger,
    define_sklearn,
    define_weald,
    predict_proba,
    predict_values,
)
from bench.metrics import score_auc, score_rmse
from bench.task import Task

SHAPES = {
    "small": (1000, 10),
    "medium": (100_000, 50),
    "tall": (1_000_000, 20),
    "wide": (1000, 10_000),
}


def load_higgs(source: Source) -> Task:
    names = "higgs_train_10k", "higgs_test_5k"
    train, test = (data.read_file(name, source).to_numpy() for name in names)
    X, X_test = (rows[:, 1:].copy(order="C") for rows in (train, test))
    return Task(X, train[:, 0].astype(int), X_test, test[:, 0].astype(int))


def make_task(shape: str, is_classifier: bool, source: Source) -> Task:
    rows, columns = SHAPES[shape]
    task = data.make_regression(rows, columns, source, test_rows=min(rows, 10_000))
    return data.discretize_response(task) if is_classifier else task


def make_case(shape: str, estimator: str, trees: int, **params: Any) -> Case:
    is_classifier = estimator.endswith("Classifier")
    method, metric = (predict_proba, score_auc) if is_classifier else (predict_values, score_rmse)
    libraries = define_weald, define_intelex, define_sklearn
    implementations = [define(estimator, method, **params) for define in libraries]
    slow_peers = []
    # Either peer may be the faster one at extra-trees.
    if shape != "small" and estimator.startswith("RandomForest"):
        slow_peers.append(implementations.pop())
    if estimator == "RandomForestClassifier":
        slow_peers.append(define_ranger("y = factor(y), probability = TRUE"))
    if estimator.startswith("RandomForest") and shape != "wide":
        uses_all_columns = not is_classifier and not params
        slow_peers += [
            define_pyfru(estimator, tries=SHAPES[shape][1] if uses_all_columns else None),
            define_fastforest(
                "FastForestClassifier" if is_classifier else "FastForest",
                method,
                max_features=1.0 if uses_all_columns else "sqrt",
            ),
        ]
    task: Callable = load_higgs if shape == "higgs" else partial(make_task, shape, is_classifier)
    name = " ".join([shape, estimator, *params.values()])
    one_row = shape in ("higgs", "small")
    return Case(name, task, trees, metric, implementations, slow_peers, one_row)


CASES = [
    make_case("higgs", "RandomForestClassifier", 500),
    make_case("small", "RandomForestClassifier", 500),
    make_case("medium", "RandomForestClassifier", 60),
    make_case("tall", "RandomForestClassifier", 10),
    make_case("wide", "RandomForestClassifier", 500),
    make_case("small", "RandomForestRegressor", 500),
    make_case("medium", "RandomForestRegressor", 16),
    make_case("medium", "RandomForestRegressor", 40, max_features="sqrt"),
    make_case("tall", "RandomForestRegressor", 2),
    make_case("wide", "RandomForestRegressor", 6),
    make_case("higgs", "ExtraTreesClassifier", 500),
    make_case("medium", "ExtraTreesRegressor", 12),
]
