"""Sobol-MDA and permutation importance, on designs whose values are known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import SelectFromModel
from sklearn.pipeline import make_pipeline

import weald

rng = np.random.default_rng(0)
X = rng.normal(size=(800, 5))
X[:, 4] = 1
Y = 2 * X[:, 0] + X[:, 1] + rng.normal(size=800) / 2
MEASURES = [weald.sobol_mda, weald.oob_permutation_importance]


@pytest.fixture(scope="module")
def forest():
    return weald.RandomForestRegressor(100, random_state=0).fit(X, Y)


def test_permuting_a_linear_term_increases_the_loss_by_twice_its_variance(forest):
    result = weald.oob_permutation_importance(forest, X, Y, local=True)
    assert_allclose(result.values, [8, 2, 0, 0, 0], rtol=0.2, atol=0.05)
    assert result.z_scores[:2].min() > 10
    assert result.z_scores[4] == result.std_error[4] == 0
    assert_allclose(result.local.mean(axis=0), result.values, atol=0.15)
    # A row's increase is its squared distance from a random other row.
    assert np.corrcoef(result.local[:, 0], X[:, 0] ** 2)[0, 1] > 0.85


@pytest.mark.parametrize("scale", [2.0**1020, 2.0**600, 2.0**-600])
def test_response_scales_whose_squares_are_out_of_range_raise(scale):
    forest = weald.RandomForestRegressor(5, random_state=0).fit(X, Y * scale)
    with pytest.raises(ValueError, match="Rescale y"):
        weald.oob_permutation_importance(forest, X, Y * scale)


def test_standard_error_is_the_spread_between_forests():
    forests = (weald.RandomForestRegressor(10, random_state=seed) for seed in range(60))
    runs = [
        weald.oob_permutation_importance(f.fit(X[:150], Y[:150]), X[:150], Y[:150], random_state=i)
        for i, f in enumerate(forests)
    ]
    spread = np.std([run.values[:4] for run in runs], axis=0)
    assert_allclose(np.mean([run.std_error[:4] for run in runs], axis=0), spread, rtol=0.45)


def test_sobol_indices_of_independent_terms():
    forest = weald.RandomForestRegressor(100, max_features=2, min_samples_leaf=5, random_state=0)
    forest.fit(X, Y)
    assert_allclose(weald.sobol_mda(forest, X, Y).values, [4 / 5.25, 1 / 5.25, 0, 0, 0], atol=0.06)
    grouped = weald.sobol_mda(forest, X, Y, groups={"signal": [0, 1], "noise": [2, 3]})
    assert grouped.feature_names == ("signal", "noise")
    assert_allclose(grouped.values, [5 / 5.25, 0], atol=0.08)


def test_sobol_indices_of_correlated_interactions():
    data = weald.datasets.make_correlated_interactions()
    forest = weald.RandomForestRegressor(100, max_features=2, min_samples_split=6, random_state=0)
    result = weald.sobol_mda(forest.fit(data.X, data.y), data.X, data.y)
    assert_allclose(result.values, data.sobol_indices, atol=0.07)


def test_a_duplicate_column_has_permutation_importance_but_no_sobol_index():
    duplicated = X[:, [0, 0, 1]]
    forest = weald.RandomForestRegressor(50, max_features=2, random_state=0).fit(duplicated, Y)
    assert weald.sobol_mda(forest, duplicated, Y).values[:2].max() < 0.04
    assert weald.oob_permutation_importance(forest, duplicated, Y).values[:2].min() > 1


def test_a_column_that_determines_the_class():
    table = pd.DataFrame({"kind": np.where(X[:, 0] > 0, "a", "b"), "noise": X[:, 1]})
    y = np.where(X[:, 0] > 0, "yes", "no")
    forest = weald.RandomForestClassifier(30, max_features=None, random_state=0).fit(table, y)
    assert_allclose(weald.oob_permutation_importance(forest, table, y).values, [0.5, 0], atol=0.03)
    assert_allclose(weald.sobol_mda(forest, table, y).values, [1, 0], atol=0.03)


def test_sobol_averages_outputs_independently_of_their_units():
    y = np.c_[X[:, 0] > 0, 1e9 + 5.0 * (X[:, 1] > 0), np.full(800, 0.1)]
    forest = weald.DistributionalForest(100, criterion="cart", random_state=0).fit(X, y)
    assert_allclose(weald.sobol_mda(forest, X, y).values, [0.5, 0.5, 0, 0, 0], atol=0.04)


@pytest.mark.parametrize("measure", MEASURES)
def test_constant_response_few_trees_and_invalid_arguments(measure, forest):
    constant = np.full(800, 0.1)
    constant_forest = weald.RandomForestRegressor(3).fit(X, constant)
    assert_array_equal(measure(constant_forest, X, constant).values, 0)
    assert_array_equal(constant_forest.feature_importances_, 0)
    assert np.isfinite(measure(weald.RandomForestRegressor(2).fit(X, Y), X, Y).values).all()
    with pytest.raises(ValueError, match="y is not the response"):
        measure(forest, X, Y[::-1])
    with pytest.raises(ValueError, match="X is not the table"):
        measure(forest, X[::-1], Y)
    with pytest.raises(ValueError, match="ever out of bag"):
        measure(weald.ExtraTreesRegressor(2).fit(X, Y), X, Y)
    with pytest.raises(weald.CapabilityError, match="not available for this HedgedForestRegressor"):
        measure(weald.HedgedForestRegressor(5).fit(X, Y), X, Y)


@pytest.mark.parametrize("measure", MEASURES)
def test_sample_weight_selects_the_rows_of_the_loss(measure):
    y = np.where(X[:, 2] > 0, X[:, 0], X[:, 1])
    forest = weald.RandomForestRegressor(30, random_state=0).fit(X, y)
    values = measure(forest, X, y, sample_weight=X[:, 2] > 0).values
    assert values[0] > 3 * values[1]


@pytest.mark.parametrize("importance", ["impurity", "permutation", "sobol"])
def test_select_from_model(importance):
    forest = weald.RandomForestRegressor(30, importance=importance, random_state=0)
    select = SelectFromModel(forest, max_features=2, threshold=-np.inf)
    pipeline = make_pipeline(select, weald.RandomForestRegressor(10)).fit(X, Y)
    assert select.get_support(indices=True).tolist() == [0, 1]
    assert pipeline.score(X, Y) > 0.9


@pytest.mark.parametrize("measure", [*MEASURES, weald.mmd_importance])
def test_residual_forest_has_the_importance_of_its_location_forest(measure):
    residual, plain = (
        cls(40, ci_group_size=1, random_state=0).fit(X, Y)
        for cls in (weald.ResidualForest, weald.DistributionalForest)
    )
    assert_array_equal(measure(residual, X, Y).values, measure(plain, X, Y).values)
