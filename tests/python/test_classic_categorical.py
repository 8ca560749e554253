"""The `categorical_features` parameter, and constraints on ordered categories."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.tree import export_text

import weald

RNG = np.random.default_rng(0)
CODES = RNG.integers(6, size=200)
TABLE = pd.DataFrame({"size": RNG.normal(size=200), "code": CODES})
Y = CODES % 2
# One split separates the odd codes only if it treats them as categories.
STUMPS = {"n_estimators": 3, "max_depth": 1, "max_features": None, "random_state": 0}


@pytest.mark.parametrize("name", ["RandomForestClassifier", "RandomForestRegressor"])
@pytest.mark.parametrize(
    "selection", [[1], ["code"], [False, True], np.array([1]), TABLE.columns[1:], "from_dtype"]
)
def test_selection_matches_scikit_learn(name, selection):
    table = TABLE.astype({"code": "category"}) if isinstance(selection, str) else TABLE
    actual, expected = (
        getattr(library, name)(categorical_features=selection, **STUMPS).fit(table, Y)
        for library in (weald, ensemble)
    )
    assert_array_equal(actual.is_categorical_, expected.is_categorical_)
    assert_array_equal(actual[0].is_categorical_, [False, True])
    assert_allclose(actual.predict(table), Y)
    assert "|--- feature_1" in export_text(actual[0])


def test_default_follows_the_dtypes():
    forest = weald.ExtraTreesRegressor(2)
    assert not hasattr(forest, "is_categorical_")
    assert forest.fit(TABLE, Y).is_categorical_ is None
    table = TABLE.astype({"code": "category"})
    assert_array_equal(forest.fit(table, Y).is_categorical_, [False, True])
    assert forest.set_params(categorical_features=[]).fit(table, Y).is_categorical_ is None


def test_warm_start_equals_one_fit():
    parameters = {"categorical_features": [1], "random_state": 0}
    forest = weald.RandomForestRegressor(2, warm_start=True, **parameters).fit(TABLE, Y)
    forest.set_params(n_estimators=5).fit(TABLE, Y)
    expected = weald.RandomForestRegressor(5, **parameters).fit(TABLE, Y)
    assert_array_equal(forest.apply(TABLE), expected.apply(TABLE))
    with pytest.raises(ValueError, match="keep its 2 columns, their names and their categories"):
        forest.set_params(n_estimators=6, categorical_features=None).fit(TABLE, Y)


def test_tuned_forest_uses_the_selection_of_its_forest():
    forest = weald.RandomForestRegressor(categorical_features=["code"], **STUMPS)
    tuned = weald.TunedForest(forest, tune=["min_samples_leaf"]).fit(TABLE, Y)
    assert_array_equal(tuned.is_categorical_, [False, True])
    assert_allclose(tuned.predict(TABLE), Y)


def test_monotonic_constraint_follows_the_declared_order():
    levels = ["low", "medium", "high", "extreme"]
    grades = pd.DataFrame({"grade": pd.Categorical(levels, levels, ordered=True)})
    table, y = grades.iloc[CODES % 4], np.array([0, 2, 1, 3])[CODES % 4]
    forest = weald.RandomForestRegressor(10, monotonic_cst={"grade": 1}, random_state=0)
    predicted = forest.fit(table, y).predict(grades)
    assert (np.diff(predicted) >= 0).all()
    assert_allclose(predicted[[0, -1]], [0, 3])


def test_state_without_the_parameter_uses_its_default(tmp_path):
    forest = weald.RandomForestRegressor(**STUMPS).fit(TABLE, Y)
    del vars(forest)["categorical_features"]
    pickle.loads(pickle.dumps(forest)).save(tmp_path / "forest.weald")
    loaded = weald.load(tmp_path / "forest.weald")
    assert loaded.categorical_features is None
    assert_array_equal(loaded.fit(TABLE, Y).predict(TABLE), forest.predict(TABLE))
