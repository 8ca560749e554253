"""Synthetic forests, against the same recipe on randomForestSRC's and scikit-learn's forests.

randomForestSRC 3.6 no longer has synthetic(). All use the same leaf sizes and candidate columns in
the stages. The peers have Ishwaran and Malley's one final forest, without constraints.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn import ensemble

from bench.families.comparison import Comparison, Kind, define_r
from bench.implementations import PythonImplementation, define_weald, predict_proba, predict_values

LEAF_SIZES = (1, 3, 10, 30, 100)
FINAL_LEAF_SIZE = 3

# A node is split if it has twice nodesize draws. It tries 10 random thresholds, its faster default.
R_FIT = f"""{{
  options(rf.cores = threads, mc.cores = threads)
  fit_forest <- function(X, size) rfsrc(
    y ~ ., cbind(X, y = y), ntree = trees, nodesize = size, samptype = "swr", perf.type = "none",
    mtry = max(1, floor(if (is.factor(y)) sqrt(ncol(X)) else ncol(X) / 3)))
  extend_table <- function(X, estimates) cbind(X, z = unname(do.call(cbind, estimates)))
  stages <- lapply(c{LEAF_SIZES}, function(size) fit_forest(X, size))
  final <- fit_forest(extend_table(X, lapply(stages, `[[`, "predicted.oob")), {FINAL_LEAF_SIZE})
  list(stages = stages, final = final)
}}"""
R_PREDICT = """{
  estimates <- lapply(model$stages, function(stage) predict(stage, X_test)$predicted)
  predict(model$final, extend_table(X_test, estimates))$predicted
}"""


class SklearnSyntheticForest:
    def __init__(self, is_classifier: bool, random_state: int, **params: Any) -> None:
        self.is_classifier = is_classifier
        forest = (
            ensemble.RandomForestClassifier if is_classifier else ensemble.RandomForestRegressor
        )
        params["max_features"] = "sqrt" if is_classifier else 1 / 3
        self.stages = [
            forest(
                min_samples_leaf=size, oob_score=True, random_state=random_state + size, **params
            )
            for size in LEAF_SIZES
        ]
        self.final = forest(min_samples_leaf=FINAL_LEAF_SIZE, random_state=random_state, **params)

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        name = "oob_decision_function_" if self.is_classifier else "oob_prediction_"
        estimates = [getattr(stage.fit(X, y), name) for stage in self.stages]
        self.final.fit(np.column_stack([X, *estimates]), y)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        predict = predict_proba if self.is_classifier else predict_values
        estimates = [predict(stage, X) for stage in self.stages]
        return predict(self.final, np.column_stack([X, *estimates]))


def make_comparison(kind: Kind, suffix: str, predict: Any) -> Comparison:
    path, params = f"{__name__}.SklearnSyntheticForest", {"is_classifier": suffix == "Classifier"}
    implementations = [
        define_weald(
            f"SyntheticForest{suffix}",
            predict,
            leaf_sizes=LEAF_SIZES,
            final_leaf_size=FINAL_LEAF_SIZE,
        ),
        replace(define_weald(f"RandomForest{suffix}", predict), name="weald random forest"),
        PythonImplementation("scikit-learn", "scikit-learn", path, params),
        define_r("randomForestSRC", R_FIT, R_PREDICT),
    ]
    return Comparison(f"synthetic {suffix.lower()}", kind, implementations, 50, max_rows=600)


COMPARISONS = [
    make_comparison("classification", "Classifier", predict_proba),
    make_comparison("regression", "Regressor", predict_values),
]
