"""Measure 90% prediction intervals and regions on real tables, with every library's defaults.

A large table trains on 2,000 rows and tests on up to 3,000. A small one is cross-validated.
Responses are standardized, and the figures of a table are means over its rows and responses.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
from sklearn.model_selection import KFold

import weald
from bench import data
from bench.case import Source
from bench.report import format_table
from bench.task import Task

LEVEL = 0.9
TAILS = [(1 - LEVEL) / 2, (1 + LEVEL) / 2]
TRAINING_ROWS = 2000
TEST_ROWS = 3000


@dataclass(frozen=True)
class Prediction:
    #: Rows × responses × 2.
    intervals: np.ndarray
    #: For each row: whether the joint region contains the responses, and its volume.
    is_inside: np.ndarray
    volume: np.ndarray

    @classmethod
    def from_boxes(cls, intervals: np.ndarray, boxes: np.ndarray, y: np.ndarray) -> Prediction:
        lower, upper = np.moveaxis(boxes, 2, 0)
        is_inside = ((lower <= y) & (y <= upper)).all(axis=1)
        return cls(intervals, is_inside, (upper - lower).clip(min=0).prod(axis=1))


def predict_weald(forest_class: type, task: Task) -> Prediction:
    y = task.y[:, 0] if task.y.shape[1] == 1 else task.y
    dist = forest_class(random_state=0).fit(task.X, y).predict_distribution(task.X_test)
    intervals = dist.prediction_interval(LEVEL).reshape(*task.target.shape, 2)
    if y.ndim == 1:
        return Prediction.from_boxes(intervals, intervals, task.target)
    region = dist.prediction_region(LEVEL)
    return Prediction(intervals, region.contains(task.target), np.exp(region.log_volume))


def predict_quantile_forest(task: Task) -> Prediction:
    """Fit one forest for each response. The region is the box of Bonferroni's intervals."""
    from quantile_forest import RandomForestQuantileRegressor

    task, tail = task.to_numeric(), TAILS[0] / task.y.shape[1]
    X, X_test = (np.nan_to_num(X, nan=-1e12) for X in (task.X, task.X_test))
    forests = [RandomForestQuantileRegressor(random_state=0).fit(X, y) for y in task.y.T]
    bounds = np.stack([f.predict(X_test, [*TAILS, tail, 1 - tail]) for f in forests], axis=1)
    return Prediction.from_boxes(bounds[..., :2], bounds[..., 2:], task.target)


def predict_lightgbm(fits_quantiles: bool, task: Task) -> Prediction:
    """Conformalize two quantiles (Romano, Patterson and Candès 2019), or the mean.

    A quarter of the training rows calibrate. The region is a box, widened by the largest score.
    """
    from lightgbm import LGBMRegressor

    calibration, training = np.split(
        np.random.default_rng(0).permutation(len(task.y)), [len(task.y) // 4]
    )
    settings = [{"objective": "quantile", "alpha": q} for q in TAILS] if fits_quantiles else [{}]
    X = task.X.take(training, axis=0)
    models = [
        [LGBMRegressor(verbose=-1, random_state=0, **s).fit(X, y[training]) for s in settings]
        for y in task.y.T
    ]

    def predict_bounds(X: Any) -> np.ndarray:
        bounds = np.array([[model.predict(X) for model in pair] for pair in models])
        return bounds.transpose(2, 0, 1)[..., [0, -1]]

    lower, upper = np.moveaxis(predict_bounds(task.X.take(calibration, axis=0)), 2, 0)
    scores = np.maximum(lower - task.y[calibration], task.y[calibration] - upper)
    index = int(np.ceil(LEVEL * (len(scores) + 1))) - 1
    margins, joint_margin = np.sort(scores, axis=0)[index], np.sort(scores.max(axis=1))[index]
    bounds, signs = predict_bounds(task.X_test), np.array([-1, 1])
    intervals = bounds + margins[:, None] * signs
    return Prediction.from_boxes(intervals, bounds + joint_margin * signs, task.target)


METHODS: dict[str, Callable[[Task], Prediction]] = {
    "DistributionalForest": partial(predict_weald, weald.DistributionalForest),
    "RandomForestRegressor": partial(predict_weald, weald.RandomForestRegressor),
    "quantile-forest": predict_quantile_forest,
    "lightgbm-quantiles": partial(predict_lightgbm, True),
    "lightgbm-mean": partial(predict_lightgbm, False),
}


def iter_tasks(name: str, fold_count: int) -> Iterator[Task]:
    X, y = data.read_table(name, Source())
    y = (y - y.mean(axis=0)) / y.std(axis=0)
    splits = KFold(fold_count, shuffle=True, random_state=0).split(y)
    if len(y) >= TRAINING_ROWS + TEST_ROWS // 3:
        order = np.random.default_rng(0).permutation(len(y))
        splits = [(order[:TRAINING_ROWS], order[TRAINING_ROWS:][:TEST_ROWS])]
    for training, test in splits:
        yield Task(X.take(training, axis=0), y[training], X.take(test, axis=0), y[test])


def score_predictions(y: np.ndarray, predictions: list[Prediction]) -> dict[str, np.ndarray]:
    """Return the coverage and the interval score, and the regions' coverage and size."""
    lower, upper = np.moveaxis(np.concatenate([p.intervals for p in predictions]), 2, 0)
    misses = (lower - y).clip(min=0) + (y - upper).clip(min=0)
    interval_scores = upper - lower + 2 / (1 - LEVEL) * misses
    sizes = np.concatenate([p.volume for p in predictions]) ** (1 / y.shape[1])
    is_inside = np.concatenate([p.is_inside for p in predictions])
    return {
        "intervals": np.array([np.mean(misses == 0), interval_scores.mean()]),
        "regions": np.array([is_inside.mean(), sizes.mean()]),
    }


def format_scores(scores: dict[tuple[str, int], dict[str, np.ndarray]]) -> str:
    """Format each table's figures by method, and their means."""
    lines = [
        {"table": name, "test rows": f"{row_count:,}"}
        | {method: f"{coverage:.1%}, {loss:.2f}" for method, (coverage, loss) in cells.items()}
        for (name, row_count), cells in scores.items()
    ]
    means = {"table": "mean"}
    for method in next(iter(scores.values())):
        coverages, losses = np.transpose([cells[method] for cells in scores.values()])
        means[method] = f"{coverages.mean():.1%}, {geometric_mean(losses):.2f}"
    return format_table([*lines, means])


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.prediction_intervals", description=__doc__
    )
    add = parser.add_argument
    tables = data.HOLDOUT_TABLES | data.TABLES
    add("--tables", nargs="+", choices=tables, default=data.HOLDOUT_TABLES, metavar="NAME")
    add("--methods", nargs="+", choices=METHODS, default=METHODS)
    add("--folds", type=int, default=5, help="for small tables (default: 5)")
    options = parser.parse_args()
    intervals, regions = {}, {}
    for name in options.tables:
        tasks = list(iter_tasks(name, options.folds))
        y = np.concatenate([task.target for task in tasks])
        scores = {m: score_predictions(y, list(map(METHODS[m], tasks))) for m in options.methods}
        intervals[name, len(y)] = {m: by_kind["intervals"] for m, by_kind in scores.items()}
        if y.shape[1] > 1:
            regions[name, len(y)] = {m: by_kind["regions"] for m, by_kind in scores.items()}
    print("## Intervals: coverage, interval score", format_scores(intervals), sep="\n\n")
    if regions:
        title = "\n## Regions: coverage, side of a cube of equal volume"
        print(title, format_scores(regions), sep="\n\n")


if __name__ == "__main__":
    main()
