"""The distributional forest: fit, then 20 quantiles of 1,000 rows.

On tables with several responses weald fits them all and grf only the first, which is scored.
"""

import math
from collections.abc import Callable
from functools import partial

from bench import data
from bench.case import Case, Source
from bench.implementations import (
    define_drf,
    define_grf,
    define_quantile_forest,
    define_weald,
    predict_quantiles,
)
from bench.metrics import score_first_crps
from bench.task import Task
from weald.datasets import make_mean_scale_shift

WEALD = define_weald("DistributionalForest", predict_quantiles)
GRF = define_grf("quantile_forest", "X, as.matrix(y)[, 1]", "quantiles = levels")


def make_shift_task(rows: int, source: Source, columns: int = 10, test_rows: int = 1000) -> Task:
    sample = make_mean_scale_shift(rows + test_rows, columns, random_state=source.seed)
    return data.split_task(sample.X, sample.y, rows)


def make_table_loader(name: str) -> Callable[[Source], Task]:
    return data.make_table_loader(name, lambda rows: max(rows - data.TEST_ROWS, 7 * rows // 10))


def make_case(name: str, task: Callable[[Source], Task], columns: int, trees: int) -> Case:
    candidate_count = min(columns, math.ceil(math.sqrt(columns) + 20))
    slow_peers = [
        define_quantile_forest(min_samples_split=6, max_features=candidate_count),
        define_drf("min.node.size = 5"),
    ]
    return Case(name, task, trees, score_first_crps, [WEALD, GRF], slow_peers)


CASES = [
    make_case("shift 1k", partial(make_shift_task, 1000), columns=10, trees=2000),
    make_case("shift 10k", partial(make_shift_task, 10_000), columns=10, trees=500),
    make_case("shift 100k", partial(make_shift_task, 100_000), columns=10, trees=60),
    make_case("air", make_table_loader("air"), columns=10, trees=200),
    make_case("births", make_table_loader("births"), columns=23, trees=200),
    make_case("wage", make_table_loader("wage"), columns=78, trees=200),
    make_case("penguins", make_table_loader("penguins"), columns=6, trees=2000),
    make_case("diamonds", make_table_loader("diamonds"), columns=9, trees=200),
]
