"""TunedForest: its losses, its choices, and its delegation to the forest."""

import pickle
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import treelite
from forests import ALL
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import weald
from weald import _core
from weald._data.training_data import TrainingData
from weald._model.backend import TrainingBackend
from weald._model.oob_sample import sample_oob_rows
from weald.tuning._grids import ParameterGrid, select_group_size
from weald.tuning._losses import make_loss
from weald.tuning._search import HyperparameterSearch

rng = np.random.default_rng(0)
X, X_NEW = rng.random((2, 300, 4))
NOISE, NEW_NOISE = rng.normal(size=(2, 300))
W, EVENT = rng.integers(0, 2, 300), rng.random(300) < 0.8


def compute_signal(X):
    return X @ [4, 3, 2, 0]


Y = compute_signal(X) + NOISE / 10
EFFECT = {"y": Y * W + NOISE, "treatment": W}
TIMES = {"y": np.exp(Y / 4 + NOISE / 4), "event": EVENT}
CASES = {
    "DistributionalForest": ("CRPS", {"y": np.c_[Y, NOISE].round()}),
    "QuantileForest": ("CRPS", {"y": Y}),
    "RegressionForest": ("squared error", {"y": Y, "clusters": np.arange(300) // 3}),
    "LocalLinearForest": ("squared error", {"y": Y}),
    "BoostedForest": ("squared error", {"y": Y}),
    "RandomForestRegressor": ("squared error", {"y": Y, "sample_weight": EVENT / 1000}),
    "ObliqueForestRegressor": ("squared error", {"y": Y}),
    "ObliqueForestClassifier": ("Brier score", {"y": Y > 4}),
    "RotationForestRegressor": ("squared error", {"y": Y}),
    "RotationForestClassifier": ("Brier score", {"y": Y > 4}),
    "ExtraTreesRegressor": ("squared error", {"y": Y}),
    "ExtraTreesClassifier": ("Brier score", {"y": Y > 4}),
    "RandomForestClassifier": ("Brier score", {"y": np.where(Y > 4, "high", "low")}),
    "SyntheticForestClassifier": ("Brier score", {"y": Y > 4}),
    "SyntheticForestRegressor": ("squared error", {"y": Y}),
    "ConditionalInferenceForestClassifier": ("Brier score", {"y": Y > 4}),
    "ConditionalInferenceForestRegressor": ("squared error", {"y": Y}),
    "RegularizedForestClassifier": ("Brier score", {"y": Y > 4}),
    "RegularizedForestRegressor": ("squared error", {"y": Y}),
    "ProbabilityForest": ("Brier score", {"y": Y > 4}),
    "SurvivalForest": ("integrated Brier score", TIMES),
    "RandomSurvivalForest": ("integrated Brier score", TIMES),
    "CausalForest": ("R-loss", EFFECT),
    "MultiArmCausalForest": ("R-loss", EFFECT | {"treatment": np.arange(300) % 3}),
    "LinearModelForest": ("R-loss", EFFECT | {"treatment": np.c_[W, X_NEW[:, 0]]}),
    "CausalDistributionalForest": ("CRPS in the row's arm", EFFECT),
    "CausalSurvivalForest": ("R-loss less a constant", TIMES | {"treatment": W}),
}
TUNABLE = [name for name in ALL if name != "TunedForest" and getattr(weald, name).tuning_loss]


def fit_tuned(forest, y=Y, X=X, **options):
    return weald.TunedForest(forest.set_params(random_state=0), **options).fit(X, y)


@pytest.mark.parametrize("name", TUNABLE)
def test_tuned_forest_equals_its_forest_with_the_best_params(name, tmp_path):
    loss, data = CASES[name]
    extras = {"CausalSurvivalForest": {"horizon": 4.0}, "BoostedForest": {"n_stages": 2}}
    forest = getattr(weald, name)(80, random_state=0, **extras.get(name, {}))
    tuned = weald.TunedForest(forest).fit(X, **data)
    assert tuned.report_.loss == loss
    assert tuned.best_params_.items() <= tuned.report_.trials[0].items()
    assert is_classifier(tuned) == is_classifier(forest)

    default = clone(forest).fit(X, **data)
    # Tuning must not change the nuisance estimates.
    nuisances = default.nuisances_ if "treatment" in data else {}
    if "ci_group_size" in forest.get_params():
        forest.set_params(ci_group_size=tuned.ci_group_size)
    expected = forest.set_params(**tuned.best_params_).fit(X, **data | nuisances).predict(X_NEW)
    assert tuned.get_fitted_forest().capabilities == default.get_fitted_forest().capabilities
    tuned.save(tmp_path / "model")
    for copy in tuned, weald.load(tmp_path / "model"), pickle.loads(pickle.dumps(tuned)):
        assert_array_equal(copy.predict(X_NEW), expected)
        assert repr(copy.report_) == repr(tuned.report_)


def test_strong_signal_selects_centering_and_lowers_the_crps():
    forest = weald.DistributionalForest(100)
    tuned, plain = fit_tuned(forest), fit_tuned(forest, residuals=False)
    truth = compute_signal(X_NEW) + NEW_NOISE / 10
    plain_loss, tuned_loss = (
        f.predict_distribution(X_NEW).crps(truth).mean() for f in (plain, tuned)
    )
    assert tuned_loss < 0.7 * plain_loss
    assert tuned.best_params_["centering"] == "auto"
    assert tuned.is_centered_.all()
    assert_array_equal(clone(tuned.forest_).fit(X, Y).predict(X_NEW), tuned.predict(X_NEW))
    assert weald.mmd_importance(tuned, X, Y).values.argmax() == 0
    assert weald.sobol_mda(tuned, X, Y).values.argmin() == 3


@pytest.mark.parametrize(
    ("y", "centering", "residuals"),
    [
        (Y.round(), "auto", True),
        (np.maximum(Y, 4), "auto", True),
        (NOISE, "auto", True),
        (Y, False, True),
        (Y, "auto", False),
    ],
)
def test_points_are_the_training_responses_without_centering(y, centering, residuals):
    tuned = fit_tuned(weald.DistributionalForest(60, centering=centering), y, residuals=residuals)
    assert np.isin(tuned.predict_distribution(X_NEW).quantile(0.3), y).all()


def test_location_is_fitted_once(monkeypatch):
    fit_location, fit = Mock(wraps=_core.fit_location), Mock(wraps=_core.fit)
    monkeypatch.setattr(_core, "fit_location", fit_location)
    monkeypatch.setattr(_core, "fit", fit)
    assert fit_tuned(weald.DistributionalForest(60)).is_centered_.all()
    assert fit_location.call_count == 1
    assert not any(call.args[2]["centering"] for call in fit.call_args_list)


def test_pure_noise_is_smoothed():
    forest = weald.RandomForestRegressor(100)
    errors = [
        np.mean(f.predict(X_NEW) ** 2) for f in (fit_tuned(forest, NOISE), forest.fit(X, NOISE))
    ]
    assert errors[0] < errors[1] / 3


def test_loss_uses_the_sample_weights():
    is_clean = X[:, 3] < 0.5
    y = np.where(is_clean, Y, NOISE * 30)
    tuned = weald.TunedForest(weald.RegressionForest(60, random_state=0))
    assert tuned.fit(X, y).report_.trials[0]["loss"] > 0.8
    assert tuned.fit(X, y, np.where(is_clean, 1, 1e-9)).report_.trials[0]["loss"] < 0.1


def test_trials_are_scale_invariant():
    y = np.c_[Y, NOISE]
    first, second = (
        fit_tuned(weald.DistributionalForest(60), y * scales, joint=True)
        for scales in (1, [2.0**600, 2.0**-600])
    )
    assert first.report_.loss == "energy score"
    assert first.report_.trials == second.report_.trials


@pytest.mark.parametrize("fraction", [0.5, 0.8])
def test_pilots_extrapolate_to_the_loss_of_a_large_forest(fraction):
    data = TrainingData.read(X)
    rows, query = sample_oob_rows(data, 300)

    def fit_forest(tree_count, seed):
        settings = {"min_samples_split": 2, "honesty": False, "max_samples": fraction}
        forest = weald.RegressionForest(tree_count, ci_group_size=1, random_state=seed, **settings)
        return forest.fit(data, NOISE)

    large, pilots = (
        fit_forest(1000, 0),
        [fit_forest(32, seed).get_fitted_forest() for seed in range(1, 31)],
    )
    loss = make_loss("squared_error", large.get_fitted_forest().model, rows, joint=False)
    truth = np.mean((large.oob_predict(X) - NOISE) ** 2) / NOISE.var()
    assert (
        np.nanmean([loss.compute_row_losses(p, query, NOISE[:, None]) for p in pilots])
        > 1.04 * truth
    )
    # Out of bag, the large forest has only the trees that did not draw the row.
    extrapolated = [loss.extrapolate_losses(p, query, 1000 * (1 - fraction)) for p in pilots]
    assert_allclose(np.nanmean(extrapolated), truth, rtol=0.02)


def test_boosted_loss_is_the_oob_error_of_all_stages():
    forest = weald.BoostedForest(32, n_stages=2, random_state=0).fit(X, Y)
    fitted = forest.get_fitted_forest()
    rows, query = sample_oob_rows(TrainingData.read(X), 300)
    loss = make_loss(forest.tuning_loss, fitted.model, rows, joint=False)
    expected = (forest.oob_predict(X) - Y) ** 2 / Y.var()
    assert_allclose(loss.extrapolate_losses(fitted, query, 2000), expected)


def test_survival_score_corrects_for_censoring():
    generator = np.random.default_rng(1)
    time, censoring_time = generator.exponential(size=(2, 3000))
    observed = np.minimum(time, censoring_time)
    data = TrainingData.read(np.zeros((3000, 1)))
    forest = weald.SurvivalForest(20, random_state=0).fit(
        data, observed, event=time < censoring_time
    )
    rows, query = sample_oob_rows(data, 3000)
    fitted = forest.get_fitted_forest()
    loss = make_loss(forest.tuning_loss, fitted.model, rows, joint=False)
    score = np.nanmean(loss.compute_row_losses(fitted, query, None))
    survival = np.exp(-np.quantile(observed, np.linspace(0, 0.9, 21)[1:]))
    assert_allclose(score, np.mean(survival * (1 - survival)), rtol=0.04)


def test_search_finds_the_minimum_in_few_evaluations():
    generator = np.random.default_rng(0)
    grids = {name: ParameterGrid(tuple(range(7)), 3) for name in "ab"}

    def evaluate(settings, _):
        return (settings["a"] - 5) ** 2 + (settings["b"] - 2) ** 2 + generator.normal(size=200)

    search = HyperparameterSearch(grids, evaluate, np.ones(200))
    assert search.get_settings(search.find_best_point()) == {"a": 5, "b": 2}
    assert sum(map(len, search.replicates.values())) < 16


@pytest.mark.parametrize("centering", ["auto", False])
def test_tuned_distributions_have_intervals_transforms_and_exports(centering):
    tuned = fit_tuned(weald.DistributionalForest(200, centering=centering))
    distribution = tuned.predict_distribution(X_NEW[:5])
    assert_allclose(distribution.transform(lambda y: y / 1000).mean(), distribution.mean() / 1000)
    interval = weald.confidence_interval(tuned, X_NEW[:5], lambda d: d.quantile(0.5))
    assert (interval.std_error > 0).all()
    exported = treelite.gtil.predict(weald.export.to_treelite(tuned), X_NEW[:5], nthread=1)
    assert_allclose(exported.ravel(), distribution.mean(), rtol=1e-6)


def test_marginal_loss_does_not_smooth_away_a_correlation():
    data = weald.datasets.make_varying_correlation(1000, random_state=0)
    tuned = fit_tuned(weald.DistributionalForest(100), data.y, data.X)
    for trial in tuned.report_.trials:
        sample_count = 1000 * trial["max_samples"] * (0.5 if trial["honesty"] else 1)
        assert trial["min_samples_split"] <= max(6, sample_count / 8)
    correlations = tuned.predict_distribution(data.X[:200]).corr()[:, 0, 1]
    assert np.corrcoef(correlations, data.X[:200, 0])[0, 1] > 0.9


def test_keep_intervals_smooths_no_more_than_the_forest():
    kept = fit_tuned(weald.DistributionalForest(60), NOISE, keep_intervals=True)
    for trial in kept.report_.trials:
        assert trial["honesty"]
        assert trial["max_samples"] == 0.5
        assert trial["min_samples_split"] <= 6


@pytest.mark.parametrize(
    ("forest", "changes", "expected"),
    [
        (weald.RegressionForest(), {"max_samples": 0.8}, 20),
        (weald.RegressionForest(), {"honesty": False, "max_features": 2}, 20),
        (weald.RegressionForest(), {"honesty": False}, 2),
        (weald.DistributionalForest(), {"honesty": False}, 20),
        (weald.DistributionalForest(criterion="cart"), {"honesty": False}, 2),
        (weald.RegressionForest(ci_group_size=5), {"honesty": False}, 5),
        (weald.RegressionForest(max_samples=0.8), {"max_samples": 0.5}, 1),
        (weald.RegressionForest(bootstrap=True), {"honesty": False}, 1),
    ],
)
def test_groups_are_kept_but_small_if_their_trees_would_be_equal(forest, changes, expected):
    tuned = clone(forest).set_params(**changes)
    assert select_group_size(forest, tuned, TrainingData.read(X)) == expected


def test_backend_fits_every_model():
    tree_counts = []

    class RecordingBackend(TrainingBackend):
        def fit_model(self, forest_type, data, options, context, **inputs):
            tree_counts.append(options["trees"])
            return super().fit_model(forest_type, data, options, context, **inputs)

    tuned = weald.TunedForest(weald.DistributionalForest(60, random_state=0), tune=["honesty"])
    report = tuned.fit_with_backend(RecordingBackend(), X, Y).report_
    assert tree_counts.count(60) == 1
    assert 32 * tree_counts.count(32) == sum(trial["trees"] for trial in report.trials)


def test_description_names_the_selected_settings():
    tuned = fit_tuned(weald.RegressionForest(40), tune=["honesty"])
    description = tuned.describe(X)
    assert description.title == "TunedForest"
    assert description.facts["chosen"] == f"RegressionForest(honesty={tuned.honesty})"
    assert description.oob_score == pytest.approx(r2_score(Y, tuned.oob_predict(X)))


def test_only_the_named_parameters_change():
    tuned = fit_tuned(weald.RegressionForest(40, max_features=1), tune=["min_samples_split"])
    assert list(tuned.best_params_) == ["min_samples_split"]
    assert (tuned.max_features, tuned.honesty) == (1, True)


def test_works_in_pipelines_and_cross_validation():
    table = pd.DataFrame(X, columns=list("abcd"))
    tuned = weald.TunedForest(weald.RandomForestClassifier(30, class_weight="balanced"))
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), tuned)
    assert cross_val_score(pipeline, table, Y > 5, cv=2, scoring="roc_auc").min() > 0.9
    pipeline.set_params(tunedforest__forest__n_estimators=20).fit(table, Y > 5)
    assert tuned.apply(pipeline[0].transform(table)).shape == (300, 20)
    assert tuned.feature_names_in_.tolist() == list("abcd")
    assert not hasattr(tuned, "predict_survival")


def test_unfitted_tuned_forest_does_not_delegate_to_a_fitted_forest():
    tuned = weald.TunedForest(weald.RegressionForest(10).fit(X, Y))
    for method in tuned.predict, tuned.oob_predict, tuned.save:
        with pytest.raises(NotFittedError):
            method(X)


@pytest.mark.parametrize(
    ("tuned", "columns", "message"),
    [
        (weald.TunedForest(StandardScaler()), {}, "a forest of weald"),
        (weald.TunedForest(weald.RegressionForest(0)), {}, "n_estimators"),
        (weald.TunedForest(tune=["balance"]), {}, "can only name"),
        (weald.TunedForest(weald.HedgedForestRegressor()), {}, "cannot be tuned"),
        (weald.TunedForest(weald.ResidualForest()), {}, "tune a DistributionalForest"),
        (
            weald.TunedForest(weald.InstrumentalForest()),
            {"treatment": W, "instrument": W},
            "InstrumentalForest cannot be tuned",
        ),
        (weald.TunedForest(weald.RandomForestRegressor(), keep_intervals=True), {}, "honest"),
        (weald.TunedForest(weald.ExtraTreesRegressor(), tune=["max_features"]), {}, "out-of-bag"),
    ],
)
def test_invalid_settings_raise(tuned, columns, message):
    with pytest.raises(ValueError, match=message):
        tuned.fit(X, Y, **columns)
    assert not hasattr(tuned, "best_params_")


@pytest.mark.parametrize("outlier", [9999, 1e20])
def test_outlier_does_not_change_the_choice(outlier):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(1000, 3))
    y = X[:, :2] + 0.3 * generator.normal(size=(1000, 2))
    forest = weald.DistributionalForest(100, random_state=0)
    tuned = weald.TunedForest(forest, tune=["min_samples_split"], residuals=False)
    expected = tuned.fit(X, y).best_params_
    expected_loss = tuned.report_.trials[0]["loss"]
    y[7, 0] = outlier
    assert tuned.fit(X, y).best_params_ == expected
    assert tuned.report_.trials[0]["loss"] == pytest.approx(expected_loss, rel=0.1)


def test_rows_of_zero_weight_do_not_count_in_the_size_of_an_equalized_cluster():
    forest = weald.RegressionForest(equalize_clusters=True)
    data = forest.read_data(X[:6], [1, 1, 1, 1, 0, 0], [0, 0, 1, 1, 1, 1])
    assert_allclose(forest.compute_row_weights(data), [0.5, 0.5, 0.5, 0.5, 0, 0])
