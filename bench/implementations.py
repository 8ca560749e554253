"""What to fit and how to predict from it, for weald and for each peer.

Implementations are plain data, pickled to the process that measures them. They name estimators by
their import path, so that this process loads only one library and one OpenMP runtime.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bench.metrics import LEVELS
from bench.task import Task

NO_OOB = "compute.oob.predictions = FALSE"


def fit_model(model: Any, task: Task) -> None:
    model.fit(task.X, task.y, **task.fit_params)


def predict_values(model: Any, X: Any) -> np.ndarray:
    return model.predict(X)


def predict_proba(model: Any, X: Any) -> np.ndarray:
    return model.predict_proba(X)


def predict_with_std_error(model: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
    return model.predict(X, return_std_error=True)


def estimate_average_effect(model: Any, X: Any) -> tuple[float, float]:
    average = model.average_treatment_effect()
    return average.estimate, average.std_error


def predict_survival(model: Any, X: Any, times: np.ndarray) -> np.ndarray:
    return model.predict_survival(X, times)


def predict_quantiles(model: Any, X: Any) -> np.ndarray:
    return model.predict_distribution(X).quantile(LEVELS)


@dataclass(frozen=True)
class PythonImplementation:
    name: str
    # The name on PyPI, which --peers takes.
    package: str
    estimator: str
    params: dict[str, Any] = field(default_factory=dict)
    # Functions must be picklable: defined at the top of a module that imports no other forest.
    predict: Callable[[Any, Any], Any] = predict_values
    fit: Callable[[Any, Task], None] = fit_model
    # The import path of a class that takes the estimator as its argument.
    wrapper: str | None = None
    threads: int | None = None
    # More calls on the fitted model, timed in this order.
    features: dict[str, Callable[[Any, Task], Any]] = field(default_factory=dict)
    # Its names for the trees, the threads and the seed. An empty name is not passed.
    setting_names: tuple[str, str, str] = ("n_estimators", "n_jobs", "random_state")
    # Otherwise a peer gets integer codes.
    takes_categories: bool = False
    # Otherwise bench.families imputes a peer's table.
    takes_missing: bool = False


@dataclass(frozen=True)
class RImplementation:
    """R code over X, y, X_test, the task's fit_params, trees, threads and levels."""

    name: str
    package: str
    # Its value becomes `model`, and that of `predict` becomes `p`.
    fit: str
    predict: str
    # The rest is not timed: the arrays to take from `p`, and code to run before fitting.
    outputs: tuple[str, ...] = ("p$predictions",)
    setup: str = ""
    threads: int | None = None
    features: dict[str, str] = field(default_factory=dict)
    takes_missing: bool = False
    takes_categories = False


Implementation = PythonImplementation | RImplementation


def define_weald(estimator: str, predict: Any = predict_values, **params: Any) -> Implementation:
    return PythonImplementation("weald", "weald", f"weald.{estimator}", params, predict)


def define_sklearn(estimator: str, predict: Any = predict_values, **params: Any) -> Implementation:
    path = f"sklearn.ensemble.{estimator}"
    return PythonImplementation("scikit-learn", "scikit-learn", path, params, predict)


def define_intelex(estimator: str, predict: Any = predict_values, **params: Any) -> Implementation:
    path, package = f"sklearnex.ensemble.{estimator}", "scikit-learn-intelex"
    return PythonImplementation("intelex", package, path, params, predict, _fit_intelex)


def define_pyfru(estimator: str, **params: Any) -> Implementation:
    predict = _predict_pyfru_votes if estimator.endswith("Classifier") else _predict_pyfru
    path, names = f"pyfru.{estimator}", ("trees", "threads", "seed")
    return PythonImplementation(
        "pyfru", "pyfru", path, params, predict, _fit_pyfru, setting_names=names
    )


def define_fastforest(
    estimator: str, predict: Any = predict_values, **params: Any
) -> Implementation:
    """Describe fastforest with full trees on bootstrap samples, unless `params` say otherwise."""
    params = {"replacement": True, "bootstrap_max": None, "min_node_size": 2} | params
    path, names = f"fastforest.{estimator}", ("n_trees", "", "seed")
    return PythonImplementation(
        "fastforest", "fastforest", path, params, predict, setting_names=names
    )


def define_quantile_forest(name: str = "quantile-forest", **params: Any) -> PythonImplementation:
    path, package = "quantile_forest.RandomForestQuantileRegressor", "quantile-forest"
    return PythonImplementation(name, package, path, params, _predict_imputed, _fit_imputed)


def define_econml(**params: Any) -> PythonImplementation:
    path = "econml.grf.CausalForest"
    return PythonImplementation("econml", "econml", path, params, _predict_econml, _fit_econml)


def format_r_fit(function: str, arguments: str) -> str:
    """Return a call to a forest of grf, drf or ranger, which share these argument names."""
    return f"{function}({arguments}, num.trees = trees, num.threads = threads, seed = 1)"


def format_r_predict(arguments: str = "", model: str = "model") -> str:
    return f"predict({model}, X_test, num.threads = threads{arguments and ', '}{arguments})"


def define_grf(
    function: str, arguments: str, predict: str = "", *, variance: bool = False, after_fit: str = ""
) -> RImplementation:
    """Describe a forest of grf; `after_fit` is code on `model` that is timed with the fit."""
    fit = f"{{ model <- {format_r_fit(function, arguments)}; {after_fit}\n model }}"
    if not variance:
        return RImplementation("grf", "grf", fit, format_r_predict(predict))
    predict = f"estimate.variance = TRUE{predict and ', '}{predict}"
    outputs = ("p$predictions", "sqrt(p$variance.estimates)")
    return RImplementation("grf", "grf", fit, format_r_predict(predict), outputs)


def define_ranger(arguments: str = "y = y", setup: str = "") -> RImplementation:
    """Describe ranger with full trees and the square root of the columns as candidates."""
    fit = format_r_fit("ranger", f"x = X, {arguments}, min.node.size = 1, oob.error = FALSE")
    names = "colnames(X) <- colnames(X_test) <- paste0('x', seq_len(ncol(X)))"
    return RImplementation("ranger", "ranger", fit, format_r_predict(), setup=f"{names}; {setup}")


def define_drf(arguments: str = "") -> RImplementation:
    fit = format_r_fit("drf", f"X, y, {NO_OOB}{arguments and ', '}{arguments}")
    predict = format_r_predict("functional = 'quantile', quantiles = levels")
    return RImplementation("drf", "drf", fit, predict, ("p$quantile",))


def _fit_intelex(model: Any, task: Task) -> None:
    fit_model(model, task)
    if not hasattr(model, "_onedal_estimator"):
        raise NotImplementedError("intelex falls back to scikit-learn for this input")


def _to_frame(X: np.ndarray) -> Any:
    # Other peers' processes should not hold pandas.
    import pandas as pd

    return pd.DataFrame(X).add_prefix("x")


def _fit_pyfru(model: Any, task: Task) -> None:
    y = _to_frame(task.y).x0
    is_classifier = type(model).__name__.endswith("Classifier")
    model.fit(_to_frame(task.X), y.astype(str).astype("category") if is_classifier else y)


def _predict_pyfru(model: Any, X: np.ndarray) -> np.ndarray:
    return model.predict(_to_frame(X))


def _predict_pyfru_votes(model: Any, X: np.ndarray) -> np.ndarray:
    votes = model.predict(_to_frame(X), votes=True)
    return votes / votes.sum(axis=1, keepdims=True)


def _impute_missing(X: np.ndarray) -> np.ndarray:
    """Replace missing values by one below all others, since quantile-forest rejects NaN."""
    return np.where(np.isnan(X), -1e12, X)


def _fit_imputed(model: Any, task: Task) -> None:
    model.fit(_impute_missing(task.X), task.y)


def _predict_imputed(model: Any, X: Any) -> np.ndarray:
    return model.predict(_impute_missing(X), quantiles=LEVELS.tolist())


def _fit_econml(model: Any, task: Task) -> None:
    model.fit(task.X, task.fit_params["treatment"], task.y)


def _predict_econml(model: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
    estimate, variance = model.predict_and_var(X)
    return estimate, np.sqrt(variance)
