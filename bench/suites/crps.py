"""Accuracy of predicted distributions, with 500 trees and each library's other defaults.

At most 5,000 rows (and at most 70%) train, and the next 1,000 test. grf is fitted per response.
"""

from dataclasses import replace

from bench import data
from bench.case import Case
from bench.implementations import (
    RImplementation,
    define_drf,
    define_quantile_forest,
    define_weald,
    format_r_fit,
    format_r_predict,
    predict_quantiles,
)
from bench.metrics import score_crps

WEALD = define_weald("DistributionalForest", predict_quantiles)
GRF_PREDICT = format_r_predict("quantiles = levels", "m")

IMPLEMENTATIONS = [
    WEALD,
    replace(WEALD, name="weald uncentred", params={"centering": False}),
    replace(WEALD, name="weald tuned", wrapper="weald.TunedForest"),
    RImplementation(
        "grf",
        "grf",
        fit=f"apply(as.matrix(y), 2, function(y) {format_r_fit('quantile_forest', 'X, y')})",
        predict=f"lapply(model, function(m) {GRF_PREDICT}$predictions)",
        outputs=("aperm(simplify2array(p), c(1, 3, 2))",),
    ),
    define_quantile_forest(),
    define_quantile_forest(
        "quantile-forest, smoother", min_samples_leaf=5, max_features=1 / 3, max_samples_leaf=None
    ),
    define_drf(),
]


def make_case(name: str) -> Case:
    task = data.make_table_loader(name, lambda rows: min(5000, 7 * rows // 10))
    return Case(name, task, 500, score_crps, IMPLEMENTATIONS, repeat=False)


TABLES = ["ames", "concrete", "quakes", "College", "Sacramento", "Computers", "CPS1988", "NMES1988"]

CASES = [make_case(name) for name in (*data.FILES, *TABLES)]
