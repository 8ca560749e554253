"""The hedged forest against the plain mean of the same trees. Average with ``--splits``."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from bench import data
from bench.case import Case
from bench.implementations import define_weald
from bench.metrics import score_rmse

FORESTS = [
    replace(define_weald("HedgedForestRegressor"), name="hedged"),
    replace(
        define_weald("RandomForestRegressor", max_features=1 / 3, min_samples_split=6), name="plain"
    ),
    replace(define_weald("RandomForestRegressor"), name="plain, all columns"),
]
TABLES = ["concrete", "diamonds", "ames", "Computers", "Sacramento", "CPS1988"]


def make_case(name: str, rows: int) -> Case:
    task: Callable = data.make_table_loader(name, lambda _: rows)
    if name == "friedman":
        task = partial(data.make_regression, rows, 10, test_rows=data.TEST_ROWS)
    return Case(f"{name} {rows:,}", task, 500, score_rmse, FORESTS, repeat=False)


CASES = [
    *(make_case(name, 200) for name in ("friedman", *TABLES)),
    *(make_case(name, 5000) for name in ("friedman", "Computers", "CPS1988")),
]
