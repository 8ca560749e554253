"""What a fitted forest offers beyond predict, against the peers that offer the same.

Each implementation fits once, and then runs its features. Leaves and out-of-bag results are of all
training rows, and the rest of 1,000 new rows.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from bench import data, storage
from bench.calls import make_calls
from bench.case import Case, Source
from bench.implementations import (
    PythonImplementation,
    RImplementation,
    define_grf,
    define_intelex,
    define_quantile_forest,
    define_ranger,
    define_sklearn,
    define_weald,
    format_r_predict,
    predict_values,
)
from bench.metrics import score_crps, score_rmse
from bench.suites import distribution, generalized
from bench.task import Task
from weald import datasets

TREES = {200: 200, 10_000: 50, 500_000: 4}
SQRT = {"max_features": "sqrt"}
LEVELS = "[0.1, 0.5, 0.9]"
STORAGE = storage.MODEL_FILE | storage.IN_MEMORY
PEER_STORAGE = storage.PICKLE_FILE | storage.IN_MEMORY


def make_regression(rows: int, source: Source) -> Task:
    return data.make_regression(rows, 10, source, data.TEST_ROWS)


def make_experiment(rows: int, source: Source) -> Task:
    """Give both libraries the nuisances, so that neither grows forests for them."""
    simulate = partial(datasets.make_treatment_effect, confounded=False)
    task = generalized.make_effects(simulate, rows, source)
    nuisances = {"y_hat": np.full(rows, task.y.mean()), "treatment_hat": np.full(rows, 0.5)}
    return replace(task, fit_params=task.fit_params | nuisances)


AS_IN_SKLEARN = {
    "leaves": "model.apply(X)",
    "decision paths": "model.decision_path(X_test)",
    "impurity importance": "model.feature_importances_",
    "each tree's prediction": "[tree.predict(X_test) for tree in model.estimators_]",
    "each tree's rows": "model.estimators_samples_",
}
WEALD_CLASSIC = {
    "out-of-bag means": "model.oob_predict(X)",
    "permutation importance": "weald.oob_permutation_importance(model, X, y)",
    "quantiles": f"model.predict_distribution(X_test).quantile({LEVELS})",
    "CDF": "model.predict_distribution(X_test).cdf(y[0])",
    "proximities": "weald.proximities(model, X_test, X)",
    "tree as text": "model.tree(0).to_text(max_depth=3)",
    "Treelite": "weald.export.to_treelite(model)",
}
SKLEARN_CLASSIC = {
    # What oob_score=True adds to a fit.
    "out-of-bag means": "model._compute_oob_predictions(X.astype('float32'), y[:, None])",
    "permutation importance": "inspection.permutation_importance(model, X, y, n_repeats=1)",
    "tree as text": "tree.export_text(model.estimators_[0], max_depth=3)",
    "Treelite": "treelite.sklearn.import_model(model)",
}
SKLEARN_MODULES = "sklearn.inspection", "sklearn.tree", "treelite"
QUANTILE_FOREST = {
    "quantiles": f"model.predict(X_test, quantiles={LEVELS})",
    "CDF": "model.quantile_ranks(X_test, y[:1].repeat(len(X_test)))",
    "proximities": "model.proximity_counts(X_test)",
}
RANGER = {
    "leaves": "predict(model, X, type = 'terminalNodes', num.threads = threads)",
    "each tree's prediction": format_r_predict("predict.all = TRUE"),
}
CLASSIC = [
    replace(
        define_weald("RandomForestRegressor", **SQRT),
        features=make_calls(AS_IN_SKLEARN | WEALD_CLASSIC, "weald") | STORAGE,
    ),
    replace(define_intelex("RandomForestRegressor", **SQRT), features=PEER_STORAGE),
    replace(
        define_sklearn("RandomForestRegressor", **SQRT),
        features=make_calls(AS_IN_SKLEARN | SKLEARN_CLASSIC, *SKLEARN_MODULES) | PEER_STORAGE,
    ),
    replace(
        define_quantile_forest(default_quantiles="mean", **SQRT),
        predict=predict_values,
        features=make_calls(QUANTILE_FOREST),
    ),
    replace(define_ranger(), features=RANGER | storage.IN_R),
]

# Name: weald's expression, then grf's.
HONEST = {
    "out-of-bag quantiles": (
        f"model.oob_distribution(X).quantile({LEVELS})",
        "predict(model, quantiles = c(0.1, 0.5, 0.9), num.threads = threads)",
    ),
    "forest weights": (
        "model.predict_distribution(X_test).weights",
        "get_forest_weights(model, X_test, num.threads = threads)",
    ),
    "split frequencies": ("weald.split_frequency_importance(model)", "variable_importance(model)"),
}
SUMMARIES = {
    "average effect": ("model.average_treatment_effect()", "average_treatment_effect(model)"),
    "average effect on the treated": (
        "model.average_treatment_effect(target='treated')",
        "average_treatment_effect(model, target.sample = 'treated')",
    ),
    "best linear projection": (
        "model.best_linear_projection(X[:, :3])",
        "best_linear_projection(model, X[, 1:3])",
    ),
    "calibration test": ("model.calibration_test()", "test_calibration(model)"),
    "rank-weighted effect": (
        "model.rank_average_treatment_effect(X[:, 0], n_resamples=10)",
        "rank_average_treatment_effect(model, X[, 1], R = 10)",
    ),
}
CURVES = {
    "out-of-bag survival curves": (
        "model.oob_survival(X, [0.5, 1.0, 1.5])",
        "predict(model, failure.times = c(0.5, 1, 1.5), num.threads = threads)",
    )
}


def add_features(
    python_forest: PythonImplementation, r_forest: RImplementation, features: dict[str, tuple]
) -> list:
    in_python, in_r = ({name: pair[side] for name, pair in features.items()} for side in (0, 1))
    return [
        replace(python_forest, features=make_calls(in_python, "weald") | storage.IN_MEMORY),
        replace(r_forest, features=in_r | storage.IN_R),
    ]


def make_survival(rows: int, source: Source) -> Task:
    task = generalized.make_task(datasets.make_survival, "survival", rows, source)
    # grf's cost grows with rows times distinct times, so the times are rounded.
    return replace(task, y=np.ceil(20 * np.minimum(task.y, 3)) / 20)


# The summaries need every row out of bag, so each of the few trees draws few rows.
CAUSAL = add_features(
    define_weald("CausalForest", max_samples=0.1, ci_group_size=1),
    define_grf(
        "causal_forest",
        "X, y, treatment, Y.hat = y_hat, W.hat = treatment_hat, "
        "sample.fraction = 0.1, ci.group.size = 1",
    ),
    SUMMARIES,
)
SURVIVAL = add_features(*generalized.FORESTS["survival"][2], CURVES)
DISTRIBUTION = add_features(distribution.WEALD, distribution.GRF, HONEST)

CASES = [
    Case(f"{name} {rows}", partial(task, rows), trees, metric, forests, one_row=True, repeat=False)
    for rows, base_trees in TREES.items()
    for name, task, trees, metric, forests in [
        ("classic", make_regression, base_trees, score_rmse, CLASSIC),
        ("distribution", make_regression, base_trees, score_crps, DISTRIBUTION),
        ("causal", make_experiment, max(base_trees, 12), score_rmse, CAUSAL),
        ("survival", make_survival, base_trees, score_rmse, SURVIVAL),
    ]
]
