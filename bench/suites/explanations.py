"""SHAP values, partial dependence and the report. "predict" is the explanation.

Each library explains its own forest, with the same settings. The SHAP cases report their nodes,
since time is proportional to them.
"""

from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from bench import data, storage
from bench.case import Case, Source
from bench.implementations import PythonImplementation, define_sklearn, define_weald
from bench.metrics import score_rmse
from bench.suites import native
from bench.suites.classic import load_higgs
from bench.task import Task

BACKGROUND_ROWS = 100
#: Friedman's response rises with this column at a slope of 10.
COLUMN = 3


def fit_and_count_nodes(model: Any, task: Task) -> None:
    model.fit(task.X, task.y)
    if hasattr(model, "get_booster"):
        model.node_count = sum(tree.count("\n") for tree in model.get_booster().get_dump())
    else:
        model.node_count = sum(tree.tree_.node_count for tree in model.estimators_)
    model.background = task.X[:BACKGROUND_ROWS]


def explain_with_weald(is_interventional: bool, model: Any, X: np.ndarray) -> Any:
    background = model.background if is_interventional else None
    result = import_module("weald").compute_shap_values(model, X, background=background)
    return result.base_values + result.values.sum(axis=1) - model.predict(X), model.node_count


def explain_with_shap(is_interventional: bool, experimental: bool, model: Any, X: Any) -> Any:
    background = model.background if is_interventional else None
    explainer = import_module("shap").TreeExplainer(
        model, background, enable_experimental=experimental
    )
    totals = explainer.expected_value + explainer.shap_values(X, check_additivity=False).sum(axis=1)
    return totals - model.predict(X), model.node_count


def explain_with_xgboost(model: Any, X: np.ndarray) -> Any:
    matrix = import_module("xgboost").DMatrix(X)
    totals = model.get_booster().predict(matrix, pred_contribs=True).sum(axis=1)
    return totals - model.predict(X), model.node_count


def score_additivity(target: np.ndarray, result: Any) -> dict[str, float]:
    error = max(float(np.abs(result[0]).max()), 1e-17)
    return {"log10 additivity error": np.log10(error), "1,000 nodes": result[1] / 1000}


def make_shap_task(table: str, row_count: int, source: Source) -> Task:
    if table == "higgs":
        task = load_higgs(source)
    else:
        task = data.make_regression(*{"small": (500, 8), "tall": (100_000, 20)}[table], source)
    return replace(task, X_test=task.X_test[:row_count], target=task.target[:row_count])


def define_shap_case(table: str, tree_count: int, row_count: int, has_background: bool) -> Case:
    entries = [
        define_weald(
            "RandomForestRegressor", partial(explain_with_weald, has_background), max_features=0.3
        ),
        *(
            replace(
                define_sklearn("RandomForestRegressor", max_features=0.3),
                name="shap, experimental" if experimental else "shap",
                package="shap",
                predict=partial(explain_with_shap, has_background, experimental),
            )
            for experimental in (True, False)
        ),
    ]
    if not has_background:
        settings = {"max_depth": 0, "subsample": 0.632, "colsample_bynode": 0.3, "reg_lambda": 0}
        entries[2] = PythonImplementation(
            "XGBoost",
            "xgboost-cpu",
            "xgboost.XGBRFRegressor",
            settings,
            explain_with_xgboost,
        )
    return Case(
        f"{'interventional' if has_background else 'paths'} {table}, {row_count} rows",
        partial(make_shap_task, table, row_count),
        tree_count,
        score_additivity,
        [replace(entry, fit=fit_and_count_nodes) for entry in entries],
    )


def make_dependence_task(row_count: int, point_count: int, source: Source) -> Task:
    task = data.make_regression(row_count, 10, source)
    return replace(task, X_test=task.X, target=10 * (make_grid(point_count) - 0.5))


def make_grid(point_count: int) -> np.ndarray:
    return np.linspace(0.05, 0.95, point_count)


def compute_curve_with_weald(grid: np.ndarray, model: Any, X: np.ndarray) -> np.ndarray:
    values = import_module("weald").compute_partial_dependence(model, X, COLUMN, grid=grid).values
    return values - values.mean()


def compute_curve_with_sklearn(grid: np.ndarray, model: Any, X: np.ndarray) -> np.ndarray:
    values = import_module("sklearn.inspection").partial_dependence(
        model, X, [COLUMN], custom_values={COLUMN: grid}, method="recursion"
    )["average"][0]
    return values - values.mean()


def define_dependence_case(row_count: int, tree_count: int, point_count: int) -> Case:
    grid = make_grid(point_count)
    return Case(
        f"dependence {row_count}, {point_count} points",
        partial(make_dependence_task, row_count, point_count),
        tree_count,
        score_rmse,
        [
            define_weald(
                "RandomForestRegressor", partial(compute_curve_with_weald, grid), max_features=0.3
            ),
            define_sklearn(
                "RandomForestRegressor", partial(compute_curve_with_sklearn, grid), max_features=0.3
            ),
        ],
    )


def fit_and_keep_task(model: Any, task: Task) -> None:
    model.fit(task.X, task.y, **task.fit_params).task = task


def write_report(model: Any, _: Any) -> int:
    path = storage.get_path().with_suffix(".html")
    import_module("weald").write_report(model, model.task.X, model.task.y, path)
    return path.stat().st_size


def score_size(_: np.ndarray, size: int) -> dict[str, float]:
    return {"page kB": size / 1000}


def define_report_case(estimator: str, make_task: Any) -> Case:
    """Time the report of a default forest. No peer writes one."""
    entry = replace(define_weald(estimator, write_report), fit=fit_and_keep_task)
    task = partial(make_task, 10_000)
    return Case(f"report {estimator}", task, None, score_size, [entry], repeat=False)


CASES = [
    *(define_shap_case("higgs", 50, row_count, False) for row_count in (1, 20, 200)),
    define_shap_case("small", 100, 500, False),
    define_shap_case("tall", 4, 100, False),
    define_shap_case("higgs", 20, 100, True),
    define_shap_case("small", 50, 200, True),
    define_dependence_case(500, 100, 100),
    *(define_dependence_case(10_000, 50, point_count) for point_count in (20, 100)),
    define_dependence_case(200_000, 4, 100),
    define_report_case("RandomForestClassifier", native.make_classification),
    define_report_case("DistributionalForest", native.make_regression),
    define_report_case("CausalForest", partial(native.make_experiment, None)),
    define_report_case("SurvivalForest", native.make_survival),
]
