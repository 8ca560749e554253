"""BorutaSelector against BorutaPy and R's Boruta, on designs whose relevant columns are known.

Each library has its own defaults. BorutaPy has the forest of its manual: depth 5, and as many trees
as 'auto' gives. Average over samples with ``--splits``.
"""

from functools import partial
from typing import Any

import numpy as np

from bench.case import Case, Source
from bench.implementations import PythonImplementation, RImplementation
from bench.task import Task

SIGNAL_COUNT = 5


def make_task(source: Source, row_count: int, noise_count: int, classify: bool) -> Task:
    """Simulate Friedman 1. The classes are whether y is above its median."""
    rng = np.random.default_rng(source.seed)
    X = rng.uniform(size=(row_count, SIGNAL_COUNT + noise_count))
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2
    y += 10 * X[:, 3] + 5 * X[:, 4] + rng.normal(size=row_count)
    y = (y > np.median(y)).astype(int) if classify else y
    return Task(X, y, X[:5], np.arange(X.shape[1]) < SIGNAL_COUNT)


def fit_borutapy(selector: Any, task: Task) -> None:
    selector.set_params(n_estimators="auto", random_state=0).fit(task.X, task.y)


def get_support(selector: Any, _: Any) -> np.ndarray:
    return selector.support_


def score_selection(is_relevant: np.ndarray, support: np.ndarray) -> dict[str, float]:
    is_selected = support != 0
    return {
        "true columns": float(np.sum(is_selected & is_relevant)),
        "false columns": float(np.sum(is_selected & ~is_relevant)),
    }


def define_case(name: str, row_count: int, noise_count: int = 25, classify: bool = False) -> Case:
    names = ("", "n_jobs", "random_state")
    own = PythonImplementation(
        "weald", "weald", "weald.BorutaSelector", predict=get_support, setting_names=names
    )
    borutapy = PythonImplementation(
        "BorutaPy",
        "Boruta",
        f"sklearn.ensemble.RandomForest{'Classifier' if classify else 'Regressor'}",
        {"max_depth": 5},
        get_support,
        fit_borutapy,
        wrapper="boruta.BorutaPy",
        setting_names=names,
    )
    r_boruta = RImplementation(
        "Boruta",
        "Boruta",
        f"Boruta(as.data.frame(X), {'factor(y)' if classify else 'y'}, num.threads = threads)",
        "model$finalDecision == 'Confirmed'",
        outputs=("p",),
        setup="set.seed(1)",
    )
    task = partial(make_task, row_count=row_count, noise_count=noise_count, classify=classify)
    return Case(name, task, None, score_selection, [own, borutapy, r_boruta], repeat=False)


CASES = [
    define_case("friedman 200", 200),
    define_case("friedman 500", 500),
    define_case("friedman 2k", 2000),
    define_case("classes 1k", 1000, classify=True),
    define_case("wide 300", 300, noise_count=495),
]
