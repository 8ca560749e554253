"""Out-of-bag results when weights or class balancing favour a few rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import weald
from weald._data.training_data import TrainingData
from weald._model.oob_sample import draw_weighted_oob_sample

RNG = np.random.default_rng(0)
X, X_TEST = RNG.normal(size=(2000, 3)), RNG.normal(size=(5000, 3))
NOISE = RNG.random(2000) < 0.03
Y, Y_TEST = (x[:, 0] + 0.5 * RNG.normal(size=len(x)) > 2 for x in (X, X_TEST))
BALANCING = [
    {"class_weight": "balanced"},
    {"class_weight": "balanced", "min_samples_leaf": 10},
    {"class_weight": {1: 100}},
    {"class_weight": {1: 100}, "max_samples": 0.5},
    {"class_weight": "balanced_subsample"},
    {"balanced_sampling": True},
    {"balanced_sampling": True, "max_samples": 8.0},
]


def fit_classifier(y, sample_weight=None, **parameters):
    forest = weald.RandomForestClassifier(oob_score=balanced_accuracy_score, random_state=0)
    return forest.set_params(**parameters).fit(X, y, sample_weight)


def count_draws(forest, row_count):
    """Return trees × rows."""
    return np.array([np.bincount(rows, minlength=row_count) for rows in forest.estimators_samples_])


@pytest.mark.parametrize("parameters", BALANCING, ids=str)
def test_noise_has_chance_score_and_no_importance(parameters):
    forest = fit_classifier(NOISE, **parameters)
    assert np.isfinite(forest.oob_decision_function_).all()
    assert forest.oob_score_ == pytest.approx(0.5, abs=0.08)
    assert_allclose(weald.sobol_mda(forest, X, NOISE).values, 0, atol=0.02)


@pytest.mark.parametrize("parameters", BALANCING, ids=str)
def test_oob_score_matches_test_score(parameters):
    forest = fit_classifier(Y, **parameters)
    expected = balanced_accuracy_score(Y_TEST, forest.predict(X_TEST))
    assert forest.oob_score_ == pytest.approx(expected, abs=0.07)
    signal, *others = weald.sobol_mda(forest, X, Y).values
    assert signal > 0.3
    assert max(others) < 0.06


def test_sample_weight_equals_class_weight():
    by_class = fit_classifier(NOISE, class_weight={1: 100})
    by_row = fit_classifier(NOISE, np.where(NOISE, 100, 1))
    assert_array_equal(by_row.oob_decision_function_, by_class.oob_decision_function_)


def test_predictions_rank_as_well_as_scikit_learn():
    actual, expected = (
        library.RandomForestClassifier(50, class_weight="balanced", random_state=0)
        .fit(X, Y)
        .predict_proba(X_TEST)[:, 1]
        for library in (weald, ensemble)
    )
    assert roc_auc_score(Y_TEST, actual) > roc_auc_score(Y_TEST, expected) - 0.01
    assert np.mean((actual > 0.5) == Y_TEST) > np.mean((expected > 0.5) == Y_TEST) - 0.005


def test_draws_stay_proportional_to_weights():
    weights = np.repeat([1, 10, 30], [1800, 150, 50])
    forest = weald.RandomForestRegressor(200, max_depth=1, random_state=0).fit(X, X[:, 0], weights)
    draws = count_draws(forest, 2000)
    assert_array_equal(draws.sum(axis=1), 2000)
    for weight in 1, 10, 30:
        selected = draws[:, weights == weight]
        assert selected.mean() == pytest.approx(2000 * weight / weights.sum(), rel=0.03)
        assert np.mean(selected == 0) > 1 / 6


@pytest.mark.parametrize("weights", [[1e300, 1, 1], [1e10, 1e10, 1], [1, 2, 3]])
def test_dominant_rows_are_out_of_bag(weights):
    forest = weald.RandomForestRegressor(max_samples=50, random_state=0)
    draws = count_draws(forest.fit(X[:3], X[:3, 0], weights), 3)
    assert_array_equal(draws.sum(axis=1), 50)
    assert (draws == 0).any(axis=0).all()


@pytest.mark.parametrize("parameters", [{"class_weight": "balanced"}, {"balanced_sampling": True}])
def test_class_of_one_row_is_out_of_bag(parameters):
    forest = fit_classifier(np.arange(2000) == 7, **parameters)
    assert_array_equal(forest.oob_decision_function_[7], [1, 0])


def test_regression_with_heavy_weights():
    y = RNG.normal(size=2000)
    forest = weald.RandomForestRegressor(oob_score=True, random_state=0)
    forest.fit(X, y, np.where(y > 2, 50, 1))
    assert np.isfinite(forest.oob_prediction_).all()
    assert_allclose(weald.sobol_mda(forest, X, y).values, 0, atol=0.01)


def test_error_curve_represents_the_rare_class_from_the_first_tree():
    # No split is possible and each tree predicts class 0, so exactly the rare rows are errors.
    forest = fit_classifier(NOISE, class_weight={1: 15}, min_samples_split=5000)
    error = forest.oob_error_curve(X).error
    assert error[:5].mean() == pytest.approx(NOISE.mean(), rel=0.25)
    assert error[-1] == pytest.approx(NOISE.mean())


def test_early_stopping_includes_the_rare_class():
    forest = fit_classifier(NOISE, class_weight="balanced", early_stopping=True, n_estimators=300)
    expected = 2 * np.mean((forest.oob_decision_function_[:, 1] - NOISE) ** 2)
    assert forest.oob_curve_.error[-1] == pytest.approx(expected, rel=1e-3)


def test_permutation_importance_counts_rows_equally():
    forest = fit_classifier(Y, class_weight="balanced")
    importance = weald.oob_permutation_importance(forest, X, Y, local=True)
    assert importance.values[0] == pytest.approx(importance.local[:, 0].mean(), rel=0.05)


def test_class_without_oob_rows_has_no_score():
    y = np.arange(2000) == 7
    forests = (weald.RandomForestClassifier(1, random_state=seed).fit(X, y) for seed in range(20))
    forest = next(forest for forest in forests if 7 in forest.estimators_samples_[0])
    description = forest.describe(X)
    assert np.isnan(description.oob_score)
    assert "never out of bag" in description.facts["out of bag"]
    with pytest.raises(ValueError, match="No row of class 'True' is out of bag"):
        weald.sobol_mda(forest, X, y)


def test_tuning_loss_on_noise_is_no_better_than_chance():
    forest = weald.RandomForestClassifier(class_weight="balanced", random_state=0)
    tuned = weald.TunedForest(forest, tune=["min_samples_leaf"]).fit(X, NOISE)
    # The best constant has a balanced Brier score of 0.5.
    assert min(trial["loss"] for trial in tuned.report_.trials) > 0.45
    assert tuned.best_params_["min_samples_leaf"] > 3


def test_tuning_sample_keeps_heavy_rows():
    weights = np.where(np.arange(2000) < 5, 399.0, 1.0)
    rows, _, sample_weights = draw_weighted_oob_sample(TrainingData.read(X), weights, 200)
    assert_array_equal(rows[:5], range(5))
    assert sample_weights[:5].sum() / sample_weights.sum() == pytest.approx(0.5, abs=0.05)
