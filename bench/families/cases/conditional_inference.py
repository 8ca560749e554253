"""Conditional inference forests and party's cforest, with party's settings and with weald's."""

from dataclasses import replace

from bench.families.comparison import Comparison, define_r
from bench.implementations import define_weald, predict_proba

PARTY_SETTINGS = {"max_features": 5, "min_samples_split": 20, "min_samples_leaf": 7}
PARTY = define_r(
    "party",
    "cforest(y ~ ., train, controls = cforest_unbiased(ntree = trees, mtry = min(5, ncol(X))))",
    "drop(do.call(rbind, treeresponse(model, newdata = X_test)))",
    takes_missing=True,
)

COMPARISONS = [
    Comparison(
        f"conditional inference {name.lower()}",
        kind,
        [
            define_weald(f"ConditionalInferenceForest{name}", *predict, **PARTY_SETTINGS),
            replace(define_weald(f"ConditionalInferenceForest{name}", *predict), name="defaults"),
            PARTY,
        ],
        tree_count=40,
        max_rows=1000,
    )
    for name, kind, predict in [
        ("Classifier", "classification", [predict_proba]),
        ("Regressor", "regression", []),
    ]
]
