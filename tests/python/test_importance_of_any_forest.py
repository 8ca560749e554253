"""Permutation importance and the rankings of `describe`, on designs whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from forests import (
    ALL,
    CLASSIFIERS,
    EFFECTS,
    fit_forest,
    load_as_native,
    make_response,
    parametrize_forests,
)
from numpy.testing import assert_allclose, assert_array_equal

import weald

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROW_COUNT = 1000
rng = np.random.default_rng(0)
X = rng.normal(size=(ROW_COUNT, 4))
NOISE = rng.normal(size=ROW_COUNT)
TABLE = pd.DataFrame(
    {
        "flag": X[:, 0] > 0,
        "number": X[:, 1],
        **{
            f"{k} levels": pd.Categorical(rng.integers(k, size=ROW_COUNT)) for k in (20, 300, 10**5)
        },
    }
)


def compute_values(forest, table, y, **keywords):
    return weald.oob_permutation_importance(forest, table, y, **keywords).values


@parametrize_forests(ALL)
def test_a_binary_signal_outranks_noise_of_any_cardinality(name, tmp_path):
    table = TABLE[:500]
    y = make_response(table.flag.to_numpy() * 1.0) + NOISE[:500].clip(-1, 1)
    y = y > 2.5 if name in CLASSIFIERS else y
    forest = fit_forest(name, table, y)
    native = load_as_native(forest, tmp_path)
    results = [f.describe(t).importance.values for f in (forest, native) for t in (table, None)]
    if name != "HedgedForestRegressor" and not name.startswith("ExtraTrees"):
        results += [compute_values(forest, table, y), compute_values(native, table, y)]
        with pytest.raises(ValueError, match="inconsistent numbers"):
            compute_values(forest, table, y[1:])
    for values in results:
        assert values[0] > 3 * np.abs(values[1:]).max()


def test_r_loss_credits_only_the_effect_modifier():
    propensity = 1 / (1 + np.exp(-1.5 * X[:, 2]))
    treatment = np.random.default_rng(1).random(ROW_COUNT) < propensity
    y = 2 * X[:, 1] + 2 * X[:, 2] + treatment * (5 + 2 * (X[:, 0] > 0)) + NOISE
    y_hat = 2 * X[:, 1] + 2 * X[:, 2] + propensity * (5 + 2 * (X[:, 0] > 0))
    forest = weald.CausalForest(100, random_state=0)
    forest.fit(X, y, treatment=treatment, y_hat=y_hat, treatment_hat=propensity)
    # Twice the variance of the effect, times that of the treatment given X.
    expected = 2 * np.mean(propensity * (1 - propensity))
    assert_allclose(compute_values(forest, X, y), [expected, 0, 0, 0], rtol=0.3, atol=0.015)
    with pytest.raises(ValueError, match="y is not the response"):
        compute_values(forest, X, y[::-1])


def test_confounding_of_the_treatment_is_no_importance_with_an_instrument():
    instrument = np.arange(ROW_COUNT) % 2
    treatment = instrument + NOISE
    # Least squares would find that column 1 modifies the effect.
    y = treatment * (X[:, 0] > 0) + 2 * NOISE * (X[:, 1] > 0)
    forest = weald.InstrumentalForest(100, random_state=0)
    values = compute_values(
        forest.fit(X, y, treatment=treatment, instrument=instrument, compliance=1), X, y
    )
    assert values[0] > 3 * np.abs(values[1:]).max()


@pytest.mark.parametrize("cls", [weald.SurvivalForest, weald.RandomSurvivalForest])
def test_a_column_of_the_censoring_has_no_importance(cls):
    generator = np.random.default_rng(2)
    event_time = generator.exponential(size=ROW_COUNT) * np.exp(X[:, 0] / 2)
    censoring_time = generator.exponential(size=ROW_COUNT) * np.exp(1 + 1.5 * X[:, 1])
    time = np.minimum(event_time, censoring_time)
    forest = cls(60, random_state=0).fit(X, time, event=event_time < censoring_time)
    values = compute_values(forest, X, time)
    assert values[0] > 8 * np.abs(values[1:]).max()
    structured = np.rec.fromarrays([event_time < censoring_time, time])
    assert_array_equal(compute_values(forest, X, structured), values)


@pytest.mark.parametrize(
    "forest",
    [
        weald.BoostedForest(30, n_stages=3, random_state=0),
        weald.LocalLinearForest(30, ridge=0.1, criterion="linear_residuals", random_state=0),
    ],
)
def test_increase_in_squared_error_is_twice_the_variance_of_a_term(forest):
    y = 1000 + X[:, 0] + 2 * (np.abs(X[:, 1]) > 0.675) + NOISE / 2
    result = weald.oob_permutation_importance(forest.fit(X, y), X, y, local=True)
    assert_allclose(result.values, [2, 2, 0, 0], rtol=0.2, atol=0.05)
    assert_allclose(np.nanmean(result.local, axis=0), result.values, atol=0.1)


def test_distributions_credit_the_spread():
    y = NOISE * np.where(X[:, 0] > 0, 3, 1)
    quantile, distributional = (
        cls(50, random_state=0).fit(X, y)
        for cls in (weald.QuantileForest, weald.DistributionalForest)
    )
    # E|Y - Y'| is √(2 / π) times the deviation of Y - Y'. Half of the rows change their spread.
    expected = np.sqrt(2 / np.pi) * (np.sqrt(10) - (np.sqrt(2) + np.sqrt(18)) / 2) / 2
    for values in compute_values(quantile, X, y), compute_values(distributional, X, y, loss="crps"):
        assert_allclose(values, [expected, 0, 0, 0], rtol=0.3, atol=0.02)
    for table in X, None:
        values = distributional.describe(table).importance.values
        assert values[0] > 5 * np.abs(values[1:]).max()


def test_brier_score_ranks_the_columns_of_a_rare_class():
    y = np.random.default_rng(3).random(ROW_COUNT) < np.where(X[:, 0] > 0, 0.15, 0.005)
    forest = weald.RandomForestClassifier(50, min_samples_leaf=50, random_state=0).fit(X, y)
    assert_array_equal(compute_values(forest, X, y, loss="misclassification"), 0)
    values = compute_values(forest, X, y)
    assert values[0] > 5 * np.abs(values[1:]).max()
    forest.set_params(voting="hard").fit(X, y)
    assert_array_equal(compute_values(forest, X, y), values)
    with pytest.raises(weald.CapabilityError, match="takes 'brier_score' or 'misclassification'"):
        compute_values(forest, X, y, loss="crps")


def test_brier_score_of_pure_leaves_is_the_misclassification_rate():
    y = np.c_[np.digitize(X[:, 0], [-1, 0, 1]), X[:, 1] > 0]
    forest = weald.RandomForestClassifier(10, random_state=0).fit(X, y)
    expected = compute_values(forest, X, y, loss="misclassification")
    assert expected[:2].min() > 0.1
    assert_allclose(compute_values(forest, X, y), expected)


@parametrize_forests([*EFFECTS[:2], "SurvivalForest", "QuantileForest"])
def test_rows_of_zero_weight_and_threads_change_nothing(name):
    weights = np.arange(200) % 5
    y = make_response(1.0 * (X[:200, 0] > 0))
    other = np.where(weights > 0, y, 1e6)
    expected = compute_values(fit_forest(name, X[:200], y, weights), X[:200], y)
    actual = compute_values(fit_forest(name, X[:200], other, weights, n_jobs=2), X[:200], other)
    assert expected.argmax() == 0
    assert_array_equal(actual, expected)


@pytest.mark.parametrize("cls", [weald.RandomForestClassifier, weald.ExtraTreesClassifier])
def test_impurity_importance_does_not_favour_noise_categories(cls, tmp_path):
    forest = cls(30, random_state=0).fit(TABLE, X[:, 0] + NOISE > 0)
    values = forest.feature_importances_
    assert values.sum() == pytest.approx(1)
    assert values[2:].max() < 1.1 * values[1]
    forest.save(tmp_path / "model")
    assert_array_equal(weald.load(tmp_path / "model").feature_importances_, values)


@pytest.mark.parametrize("column", ["20 levels", "300 levels"])
def test_a_relevant_category_ranks_first(column):
    y = np.random.default_rng(4).normal(size=300)[TABLE[column].cat.codes] + NOISE / 2
    forest = weald.RandomForestRegressor(20, random_state=0).fit(TABLE, y)
    results = [forest.describe(table).importance.values for table in (TABLE, None)]
    for values in forest.feature_importances_, *results:
        assert TABLE.columns[values.argmax()] == column


def test_a_noise_column_of_many_levels_gets_no_split_near_the_root():
    table = pd.DataFrame(X).add_prefix("x").assign(levels=TABLE["300 levels"])
    forest = weald.RandomForestClassifier(50, max_features=3, random_state=0)
    forest.fit(table, X.sum(axis=1) + 2 * NOISE > 0)
    assert weald.split_frequency_importance(forest, decay=0).values[-1] < 0.05
