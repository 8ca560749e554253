"""Default settings on large tables: distributions against LightGBM, and memory."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from bench import data
from bench.case import Case, Source
from bench.implementations import (
    PythonImplementation,
    define_fastforest,
    define_intelex,
    define_sklearn,
    define_weald,
    predict_proba,
    predict_with_std_error,
)
from bench.metrics import score_auc, score_crps, score_rmse
from bench.suites.distribution import WEALD, make_shift_task
from bench.task import Task
from weald import datasets

TEST_ROWS = 5000
LIGHTGBM = PythonImplementation(
    "LightGBM",
    "lightgbm",
    "bench.lightgbm_quantiles.QuantileModels",
    {"n_estimators": 300, "num_leaves": 63},
    takes_categories=True,
)


def make_interaction_task(rows: int, source: Source) -> Task:
    rng = np.random.default_rng(source.seed)
    X = rng.normal(size=(rows + TEST_ROWS, 10))
    mean = X[:, 0] * X[:, 1] + 2 * np.tanh(X[:, 2] + X[:, 3]) + (X[:, 4] > 1)
    return data.split_task(X, mean + np.exp(X[:, 5] / 3) * rng.gamma(4, 0.5, len(X)), rows)


def make_effect_task(rows: int, source: Source) -> Task:
    sample = datasets.make_treatment_effect(rows + TEST_ROWS, 20, random_state=source.seed)
    return data.split_task(
        sample.X, sample.y, rows, sample.effect(sample.X), treatment=sample.treatment
    )


def make_float32_task(source: Source) -> Task:
    task = data.make_regression(1_000_000, 20, source)
    return replace(task, X=task.X.astype(np.float32), X_test=task.X_test.astype(np.float32))


def make_text_task(rows: int, columns: int, words_per_row: int, source: Source) -> Task:
    """Draw a bag of words with Zipf's frequencies. Words of middling frequency give the class."""
    rng, row_count = np.random.default_rng(source.seed), rows + TEST_ROWS
    row_indices = np.repeat(np.arange(row_count, dtype=np.int32), words_per_row)
    words = (columns ** rng.random(len(row_indices))).astype(np.int32) - 1
    X = sparse.csr_array((rng.random(len(words)), (row_indices, words)), (row_count, columns))
    return data.split_task(X, (X[:, 20:200] @ rng.normal(size=180) > 0).astype(int), rows)


def make_table_case(name: str) -> Case:
    task = data.make_table_loader(name, lambda rows: rows - TEST_ROWS, TEST_ROWS)
    return Case(name, task, None, score_crps, [WEALD, LIGHTGBM], repeat=False)


SUBSAMPLED = [
    define("RandomForestRegressor", max_features=0.6, min_samples_split=8, max_samples=0.15)
    for define in (define_weald, define_intelex)
] + [define_fastforest("FastForest", max_features=0.6, min_node_size=8, bootstrap_max=150_000)]
TEXT = [
    define("RandomForestClassifier", predict_proba) for define in (define_weald, define_sklearn)
]
CAUSAL = define_weald("CausalForest", predict_with_std_error)

CASES = [
    *map(make_table_case, data.LARGE_TABLES),
    *(
        Case(name, task, tree_count, metric, implementations, repeat=False)
        for name, task, tree_count, metric, implementations in [
            (
                "interactions 1M",
                partial(make_interaction_task, 10**6),
                None,
                score_crps,
                [WEALD, LIGHTGBM],
            ),
            ("shift 10M", partial(make_shift_task, 10**7, columns=20), None, score_crps, [WEALD]),
            ("causal 10M", partial(make_effect_task, 10**7), None, score_rmse, [CAUSAL]),
            ("subsampled 1M", make_float32_task, 32, score_rmse, SUBSAMPLED),
            ("text 11k", partial(make_text_task, 11_000, 30_000, 60), 100, score_auc, TEXT),
            ("text 100k", partial(make_text_task, 100_000, 100_000, 130), 4, score_auc, TEXT),
        ]
    ),
]
