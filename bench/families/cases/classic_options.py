"""Absolute error and cost-complexity pruning beside scikit-learn, and the random uniform forest."""

from dataclasses import replace

from bench.families.comparison import Comparison
from bench.implementations import define_sklearn, define_weald, predict_proba
from bench.metrics import score_mae

ABSOLUTE = {"criterion": "absolute_error"}
PRUNED = {"ccp_alpha": 0.002}
UNIFORM = {"bootstrap": True, "bootstrap_features": True, "max_features": 4 / 3}

COMPARISONS = [
    Comparison(
        "absolute error",
        "regression",
        [
            define_weald("RandomForestRegressor", **ABSOLUTE),
            define_sklearn("RandomForestRegressor", **ABSOLUTE),
            replace(define_weald("RandomForestRegressor"), name="squared error"),
        ],
        max_rows=3000,
        metric=score_mae,
    ),
    Comparison(
        "cost-complexity pruning",
        "regression",
        [
            define_weald("RandomForestRegressor", **PRUNED),
            define_sklearn("RandomForestRegressor", **PRUNED),
        ],
        max_rows=1000,
    ),
    Comparison(
        "random uniform forest",
        "classification",
        [
            define_weald("ExtraTreesClassifier", predict_proba, criterion="entropy", **UNIFORM),
            replace(define_weald("RandomForestClassifier", predict_proba), name="random forest"),
        ],
    ),
]
