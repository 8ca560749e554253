"""Random ferns beside rFerns. weald computes importance in every fit, and rFerns on request."""

from bench.families.comparison import Comparison, define_r
from bench.implementations import define_weald, predict_proba

FIT = "rFerns(X, y, ferns = trees, threads = threads, importance = '{}')"
PREDICT = "predict(model, X_test)"

COMPARISONS = [
    Comparison(
        "random ferns",
        "classification",
        [
            define_weald("RandomFernsClassifier", predict_proba),
            define_r("rFerns", FIT.format("none"), PREDICT),
            define_r("rFerns", FIT.format("simple"), PREDICT, name="rFerns with importance"),
        ],
        tree_count=1000,
    )
]
