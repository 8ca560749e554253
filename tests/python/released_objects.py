"""Objects that users pickle or save, and the results that each must reproduce in later releases.

Run this file with a release installed to write that release's archive. It uses only public names.
"""

import io
import pickle
import re
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

import weald

ROWS = np.arange(96)
X = pd.DataFrame(
    {
        "size": np.where(ROWS % 11 == 0, np.nan, ROWS * 37 % 96 / 96),
        "town": np.array(["Åre", "<b>", "c"])[ROWS * 5 % 7 % 3],
        "floor": pd.Categorical(ROWS // 6 % 4),
    }
)
SIGNAL = X["size"].fillna(0).to_numpy() + (X["town"] == "c").to_numpy()
TREATMENT = ROWS % 2
Y = 1 + 3 * SIGNAL * (1 + TREATMENT / 4) + ROWS * 29 % 17 / 34
OUTPUTS = pd.DataFrame({"rent": Y, "cost": ROWS * 13 % 10 / 10 - SIGNAL})
EVENT = ROWS % 7 != 3
WEIGHTS = 1 + ROWS % 3
NUMBER_PATTERN = re.compile(r"-?\d+\.\d+")


class SubclassedForest(weald.RegressionForest):
    """A user's subclass, which a pickle names by the user's module."""


def fit_forests():
    def fit(name, y=Y, sample_weight=None, columns=None, **parameters):
        forest = getattr(weald, name)(**{"n_estimators": 20, "random_state": 0} | parameters)
        return forest.fit(X, y, sample_weight, **columns or {})

    treated = {"treatment": TREATMENT}
    arms = {"treatment": np.array(["a", "b", "placebo"])[ROWS % 3]}
    doses = {"treatment": np.c_[ROWS % 5, ROWS % 7]}
    labels = np.c_[Y > 3, ROWS % 3]
    tuned = weald.TunedForest(weald.DistributionalForest(50, random_state=0))
    return {
        "boosted": fit("BoostedForest", n_stages=3),
        "boosted_weighted": fit("BoostedForest", Y, WEIGHTS, n_stages=2),
        "causal": fit("CausalForest", OUTPUTS, columns=treated | {"clusters": ROWS // 4}),
        "causal_distributional": fit("CausalDistributionalForest", columns=treated),
        "causal_survival": fit(
            "CausalSurvivalForest", columns=treated | {"event": EVENT}, horizon=4.5
        ),
        "classifier": fit("RandomForestClassifier", labels, oob_score=True, importance="sobol"),
        "distributional": fit("DistributionalForest", OUTPUTS, WEIGHTS),
        "extra_trees": fit("ExtraTreesClassifier", np.where(Y > 3, "high", "low")),
        "extra_trees_monotone": fit("ExtraTreesRegressor", monotonic_cst={"size": 1}),
        "hedged": fit("HedgedForestRegressor"),
        "instrumental": fit("InstrumentalForest", columns=treated | {"instrument": TREATMENT}),
        "linear_model": fit("LinearModelForest", columns=doses),
        "local_linear": fit("LocalLinearForest"),
        "multi_arm": fit("MultiArmCausalForest", columns=arms, baseline="placebo"),
        "probability": fit("ProbabilityForest", Y > 3),
        "quantile": fit("QuantileForest", quantiles=[0.8, 0.1]),
        "random_survival": fit("RandomSurvivalForest", columns={"event": EVENT}),
        "regression": fit("RegressionForest", Y[:, None]),
        "regressor": fit("RandomForestRegressor", early_stopping=True, oob_score=True),
        "residual": fit("ResidualForest", OUTPUTS, residual_params={"n_estimators": 10}),
        "survival": fit("SurvivalForest", columns={"event": EVENT}, method="nelson_aalen"),
        "tuned": tuned.fit(X, Y),
    }


def make_objects():
    forests = fit_forests()
    distributional, regressor = forests["distributional"], forests["regressor"]
    causal = forests["causal_distributional"]
    distribution = distributional.predict_distribution(X[:5])
    pipeline = make_pipeline(FunctionTransformer(), weald.RegressionForest(8, random_state=0))
    return forests | {
        "coefficients": causal.best_linear_projection(X[["town"]]),
        "description": regressor.describe(),
        "distribution": distribution,
        "distribution_oob": distributional.oob_distribution(X)[3:9],
        "distribution_residual": forests["residual"].predict_distribution(X[:5]),
        "distribution_transformed": distribution.transform(lambda y: y.sum(axis=1)),
        "ellipsoid": weald.halfsample.confidence_ellipsoid(distributional, X[:2]),
        "error_curve": regressor.oob_curve_,
        "estimate": causal.average_treatment_effect(),
        "importance": weald.split_frequency_importance(regressor),
        "mmd_importance": weald.mmd_importance(distributional, X, OUTPUTS),
        "mmd_test": causal.mmd_test(X[:2]),
        "permutation_importance": weald.oob_permutation_importance(regressor, X, Y),
        "pipeline": pipeline.fit(X, Y),
        "rank_effect": causal.rank_average_treatment_effect(ROWS % 5),
        "shap_explainer": weald.export.to_shap(forests["hedged"]),
        "sklearn_tree": regressor.estimators_[1],
        "sklearn_trees": forests["extra_trees"].estimators_,
        "subclass": SubclassedForest(8, random_state=0).fit(X, Y),
        "tree": regressor.tree(0),
        "tuning_report": forests["tuned"].report_,
        "unfitted": weald.TunedForest(weald.QuantileForest(7, quantiles=0.3), joint=True),
    }


def compute_forest_results(forest):
    predict = forest.predict_proba if is_classifier(forest) else forest.predict
    results = {"predict": predict(X), "apply": forest.apply(X[:4]), "value": forest.tree(1).value}
    results["describe"] = forest.describe(X).oob_score
    for name in ("oob_score_", "oob_prediction_", "scores_", "tree_weights_", "n_stages_"):
        results[name] = getattr(forest, name, np.nan)
    results["importances"] = getattr(forest, "feature_importances_", np.nan)
    if hasattr(forest, "predict_distribution"):
        results |= compute_distribution_results(forest.predict_distribution(X[:6]))
    if hasattr(forest, "predict_survival"):
        results["survival"] = forest.predict_survival(X[:6], [2, 4])
    if hasattr(forest, "average_treatment_effect"):
        effect = forest.average_treatment_effect()
        results["effect"] = effect.estimate, effect.std_error
        results["nuisance"] = forest.nuisances_["y_hat"]
    if hasattr(forest, "residual_forest_"):
        results["residuals"] = forest.residual_forest_.predict(X[:6])
    if isinstance(forest, weald.BoostedForest):
        results["oob_predict"] = forest.oob_predict(X)
    return results


def compute_distribution_results(distribution):
    mean = distribution.mean()
    return {
        "mean": mean,
        "quantile": distribution.quantile([0.2, 0.7]),
        "cdf": distribution.cdf([0.1, 3.1]),
        "cov": distribution.cov(),
        "crps": distribution.crps(mean + 0.3),
        "energy_score": distribution.energy_score(mean + 0.3),
    }


def compute_results(name, value):
    """Return arrays of numbers by name."""
    if name == "unfitted":
        results = {"parameters": (value.joint, value.forest.n_estimators, value.forest.quantiles)}
    elif name == "mmd_test":
        results = {"p_value": value.p_value, "witness": value.witness([2, 3]).estimate}
    elif name == "shap_explainer":
        results = {"shap_values": value.shap_values(X[:3])}
    elif name == "sklearn_trees":
        results = {"predict_proba": value[2].predict_proba(X)}
    elif name == "sklearn_tree" or isinstance(value, Pipeline):
        results = {"predict": value.predict(X)}
    elif isinstance(value, BaseEstimator):
        results = compute_forest_results(value)
    elif isinstance(value, weald.ConditionalDistribution):
        results = compute_distribution_results(value)
    else:
        results = {"numbers": np.array(NUMBER_PATTERN.findall(repr(value)), dtype=float)}
    return {
        key: np.hstack(result) if isinstance(result, list) else np.asarray(result, dtype=float)
        for key, result in results.items()
    }


def write_archive(path):
    with zipfile.ZipFile(path, "x", zipfile.ZIP_LZMA) as archive:
        for name, value in make_objects().items():
            archive.writestr(f"{name}.pickle", pickle.dumps(value))
            np.savez(buffer := io.BytesIO(), **compute_results(name, value))
            archive.writestr(f"{name}.npz", buffer.getvalue())
            if hasattr(value, "describe") and name not in ("subclass", "unfitted"):
                with tempfile.TemporaryDirectory() as directory:
                    value.save(model_path := Path(directory, "model"))
                    archive.write(model_path, f"{name}.weald")


if __name__ == "__main__":
    import released_objects  # So that the subclass is not pickled as a member of __main__.

    warnings.simplefilter("ignore", UserWarning)
    released_objects.write_archive(sys.argv[1])
