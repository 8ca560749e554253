"""The random forest, whose errors on these tables are the reference for the other families."""

from bench.families.comparison import Comparison, define_r
from bench.implementations import define_sklearn, define_weald, predict_proba

RANGER = "ranger(x = X, y = y, num.trees = trees, num.threads = threads, min.node.size = 1, {})"
PREDICT = "predict(model, X_test, num.threads = threads)$predictions"

COMPARISONS = [
    Comparison(
        "random forest classifier",
        "classification",
        [
            define_weald("RandomForestClassifier", predict_proba),
            define_sklearn("RandomForestClassifier", predict_proba),
            define_r("ranger", RANGER.format("probability = TRUE"), PREDICT),
        ],
    ),
    Comparison(
        "random forest regressor",
        "regression",
        [
            define_weald("RandomForestRegressor"),
            define_sklearn("RandomForestRegressor"),
            define_r("ranger", RANGER.format("mtry = ncol(X)"), PREDICT),
        ],
    ),
]
