"""The defaults that follow the number of rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weald
from weald import _core
from weald._data.training_data import TrainingData
from weald._utils.runtime import make_context
from weald.tuning._losses import make_distribution_score

RNG = np.random.default_rng(0)
X = RNG.integers(0, 50, size=(250_000, 1)).astype(np.float32)
Y = X[:, 0] / 50 + RNG.normal(size=len(X))


def get_sizes(forest, row_count=None, **arguments):
    options = forest.make_options(TrainingData.read(X[:row_count], **arguments))
    return options["trees"], options["fraction"], options["min_samples_split"]


@pytest.mark.parametrize("row_count", [1, 25_000, 60_000, 125_000, 10**6, 10**7, _core.MAX_ROWS])
def test_sizes_follow_the_documented_rule(row_count):
    sizes = _core.resolve_sizes({}, row_count, row_count)
    assert_allclose(sizes["trees"], np.clip(2000 * 25_000 / row_count, 250, 2000), atol=25)
    assert_allclose(sizes["fraction"], 0.5 * min(1, 125_000 / row_count) ** (1 / 3), atol=1e-3)
    assert sizes["min_samples_split"] == round(6 * max(1, row_count / 25_000) ** 0.25)
    assert sizes["group_size"] == min(20, sizes["trees"] // 50)


def test_a_small_table_gives_the_forest_of_constant_sizes():
    sizes = {"max_samples": 0.5, "min_samples_split": 6, "ci_group_size": 20}
    automatic, explicit = (
        forest.set_params(random_state=0).fit(X[:200], Y[:200]).predict(X[:5], True)
        for forest in (weald.DistributionalForest(), weald.DistributionalForest(2000, **sizes))
    )
    assert_array_equal(automatic, explicit)


def test_explicit_sizes_and_classic_forests_ignore_the_number_of_rows():
    forest = weald.RegressionForest(2000, max_samples=0.5, min_samples_split=6)
    assert get_sizes(forest) == (2000, 0.5, 6)
    assert get_sizes(weald.RandomForestRegressor()) == (100, 1, 2)
    assert get_sizes(weald.RandomSurvivalForest()) == (500, 1, 6)
    with pytest.raises(ValueError, match="n_estimators of RandomForestRegressor must be an int"):
        weald.RandomForestRegressor("auto").fit(X[:10], Y[:10])


def test_sizes_count_the_rows_of_positive_weight_and_keep_enough_clusters():
    forest, indices = weald.RegressionForest(), np.arange(len(X))
    assert get_sizes(forest, sample_weight=indices < 1000) == get_sizes(forest, 1000)
    assert get_sizes(forest, clusters=indices % 40)[1] == 0.5
    assert get_sizes(forest, clusters=indices // 2) == get_sizes(forest)


def test_native_defaults_equal_those_of_python_on_a_large_table():
    forest = weald.RegressionForest(max_depth=1, random_state=0).fit(X, Y)
    model, context = forest.get_fitted_forest().model, make_context()
    assert (forest.n_estimators, forest.n_estimators_, model.group_size) == ("auto", 250, 5)
    data = TrainingData.read(X)
    options = {"max_depth": 1, "seed": forest.make_options(data)["seed"]}
    native = _core.fit("regression", data.get_training_set(context), options, {"y": Y}, context)
    predictions, _ = _core.predict(native, TrainingData.read(X[:50]).make_query(), False, context)
    assert_array_equal(predictions[:, 0], forest.predict(X[:50]))


@pytest.mark.parametrize("output_count", [2, 3, 40])
def test_the_joint_tuning_loss_approximates_the_energy_score(output_count):
    y = RNG.normal(size=(300, output_count)) + RNG.normal(size=(300, 1))
    forest = weald.DistributionalForest(20, centering=False, random_state=0).fit(X[:300], y)
    fitted = forest.get_fitted_forest()
    query = _core.Query(X[:300], True, training_rows=np.arange(300, dtype=np.uint32))
    losses = make_distribution_score(y, np.ones(output_count), True).compute_row_losses
    expected = forest.oob_distribution(X[:300]).energy_score(y)
    assert_allclose(losses(fitted, query, y).mean(), expected.mean(), rtol=0.08)
