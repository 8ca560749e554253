"""Special inputs at three sizes, against the peers that take them, and one thread against more.

Classic forests grow full trees here, with the square root of the columns as candidates.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from bench import data
from bench.case import Case, Source
from bench.implementations import (
    NO_OOB,
    define_grf,
    define_intelex,
    define_ranger,
    define_sklearn,
    define_weald,
    predict_proba,
)
from bench.metrics import score_brier, score_crps, score_rmse
from bench.suites.distribution import WEALD as DISTRIBUTIONAL
from bench.suites.distribution import make_shift_task
from bench.task import Task

COLUMNS = 20
TREES = {200: 500, 10_000: 100, 500_000: 4}


def draw_uniform(rows: int, source: Source) -> tuple[np.ndarray, np.ndarray, np.random.Generator]:
    rng = np.random.default_rng(source.seed)
    X = rng.random((rows + data.TEST_ROWS, COLUMNS))
    return X, data.draw_friedman(X, rng), rng


def make_ties(rows: int, source: Source) -> Task:
    X, y, _ = draw_uniform(rows, source)
    return data.split_task(np.floor(4 * X), y, rows)


def make_classes(rows: int, source: Source) -> Task:
    return data.discretize_response(data.make_regression(rows, COLUMNS, source, data.TEST_ROWS), 50)


def make_outputs(rows: int, source: Source) -> Task:
    X, _, rng = draw_uniform(rows, source)
    y = np.column_stack([data.draw_friedman(X[:, first:], rng) for first in range(16)])
    return data.split_task(X, y, rows)


def make_categories(rows: int, source: Source) -> Task:
    X, y, rng = draw_uniform(rows, source)
    table = pd.DataFrame(X).add_prefix("x")
    for name in table.columns[::2]:
        # Shuffled, so that the order of the levels is uninformative.
        codes = rng.permutation(30)[(30 * table[name]).astype(int)]
        table[name] = pd.Categorical.from_codes(codes, [f"level {i}" for i in range(30)])
    return data.split_task(table, y, rows)


def make_missing(rows: int, source: Source) -> Task:
    X, y, rng = draw_uniform(rows, source)
    return data.split_task(np.where(rng.random(X.shape) < 0.3, np.nan, X), y, rows)


def make_sparse(rows: int, source: Source) -> Task:
    rng = np.random.default_rng(source.seed)
    X = sparse.random_array((rows + data.TEST_ROWS, 100), density=0.05, format="csr", rng=rng)
    y = X @ (10 / np.arange(1, 101)) + rng.standard_normal(X.shape[0])
    return data.split_task(X, y, rows)


def make_weights(rows: int, source: Source) -> Task:
    X, y, rng = draw_uniform(rows, source)
    return data.split_task(X, y, rows, sample_weight=rng.exponential(size=len(y)))


def make_clusters(rows: int, source: Source) -> Task:
    X, y, rng = draw_uniform(rows, source)
    labels = np.arange(len(y)) // 10
    return data.split_task(X, y + rng.standard_normal(len(y))[labels], rows, clusters=labels)


LIBRARIES = define_weald, define_intelex, define_sklearn
WEALD, INTELEX, SKLEARN = (
    define("RandomForestRegressor", max_features="sqrt") for define in LIBRARIES
)
CLASSIFIERS = [define("RandomForestClassifier", predict_proba) for define in LIBRARIES]
RANGER_WEIGHTS = define_ranger("y = y, case.weights = sample_weight")
RANGER_FACTORS = define_ranger(
    "y = y, respect.unordered.factors = 'order'",
    setup="""as_table <- function(X) {
      X <- as.data.frame(X)
      X[c(TRUE, FALSE)] <- lapply(X[c(TRUE, FALSE)], factor, levels = 0:29)
      X
    }
    X <- as_table(X); X_test <- as_table(X_test)""",
)
GRF_CLUSTERS = define_grf("regression_forest", f"X, y, clusters = clusters, {NO_OOB}")

# Name: the task, the metric, the implementations and the slow peers.
SHAPES = {
    "ties": (make_ties, score_rmse, [WEALD, INTELEX], [SKLEARN, define_ranger()]),
    "classes": (make_classes, score_brier, CLASSIFIERS[:2], CLASSIFIERS[2:]),
    "outputs": (make_outputs, score_rmse, [WEALD, SKLEARN], []),
    "categories": (make_categories, score_rmse, [WEALD, RANGER_FACTORS], [INTELEX]),
    "missing": (make_missing, score_rmse, [WEALD, SKLEARN], [define_ranger()]),
    "sparse": (make_sparse, score_rmse, [WEALD, SKLEARN], []),
    "weights": (make_weights, score_rmse, [WEALD, SKLEARN, RANGER_WEIGHTS], []),
    "clusters": (make_clusters, score_rmse, [define_weald("RegressionForest"), GRF_CLUSTERS], []),
}

CASES = [
    Case(f"{name} {rows}", partial(task, rows), trees, metric, implementations, slow_peers)
    for name, (task, metric, implementations, slow_peers) in SHAPES.items()
    for rows, trees in TREES.items()
] + [
    Case(f"threads {name}", task, 100, metric, [base, replace(base, name="1 thread", threads=1)])
    for name, task, metric, base in [
        ("classic", partial(data.make_regression, 100_000, 50), score_rmse, WEALD),
        ("distribution", partial(make_shift_task, 200_000), score_crps, DISTRIBUTIONAL),
    ]
]
