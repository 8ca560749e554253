"""Synthetic forests: their accuracy, their out-of-bag error, and their composite model."""

import numpy as np
import pytest
from forests import load_as_native, predict_matrix
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import weald

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 4))
Y = X[:, 0] + rng.normal(size=150) / 4
CASES = {
    "regression": (weald.SyntheticForestRegressor, Y),
    "two responses": (weald.SyntheticForestRegressor, np.c_[Y, X[:, 1]]),
    "two classes": (weald.SyntheticForestClassifier, Y > 0),
    "three classes": (weald.SyntheticForestClassifier, np.digitize(Y, [-0.5, 0.5])),
}
parametrize_cases = pytest.mark.parametrize(("cls", "y"), CASES.values(), ids=CASES)


def predict_oob(forest, X):
    return getattr(forest, "oob_predict_proba", forest.oob_predict)(X).reshape(X.shape[0], -1)


@pytest.mark.parametrize("class_count", [0, 2, 3])
def test_oob_error_of_noise_on_repeated_rows_is_not_optimistic(class_count):
    # An unconstrained final forest recovers y here: its error is under half of the variance.
    rng = np.random.default_rng(1)
    table = rng.integers(2, size=(300, 3))
    y = rng.integers(class_count, size=300) if class_count else rng.normal(size=300)
    cls = weald.SyntheticForestClassifier if class_count else weald.SyntheticForestRegressor
    truth = np.eye(class_count)[y] if class_count else y[:, None]
    errors = np.square(predict_oob(cls(random_state=0).fit(table, y), table) - truth)
    assert 0.97 < errors.mean() / truth.var(axis=0).mean() < 1.1


def test_error_is_below_that_of_a_random_forest_among_noise_columns():
    rng = np.random.default_rng(2)
    table = rng.normal(size=(900, 30))
    mean = table[:, :3].sum(axis=1)
    y = mean[:400] + rng.normal(size=400) / 2
    synthetic, plain = (
        cls(40, max_features="sqrt", random_state=0).fit(table[:400], y).predict(table[400:])
        for cls in (weald.SyntheticForestRegressor, weald.RandomForestRegressor)
    )
    assert np.square(synthetic - mean[400:]).mean() < 0.6 * np.square(plain - mean[400:]).mean()


@parametrize_cases
def test_each_output_is_estimated_and_survives_a_native_file(cls, y, tmp_path):
    forest = cls(30, oob_score=True, random_state=0).fit(X, y)
    assert forest.oob_score_ > 0.75
    stored = getattr(forest, "oob_prediction_", None)
    stored = forest.oob_decision_function_ if stored is None else stored
    assert_array_equal(stored.reshape(len(X), -1), predict_oob(forest, X))
    loaded = load_as_native(forest, tmp_path)
    assert (type(loaded), loaded.n_estimators) == (cls, 30)
    assert_array_equal(predict_matrix(loaded, X), predict_matrix(forest, X))
    assert_array_equal(predict_oob(loaded, X), predict_oob(forest, X))


def test_rows_of_a_wide_table_do_not_depend_on_its_format_or_their_batch():
    # The dense rows fill several of the core's batches.
    table = sparse.random_array((500, 5000), density=0.002, format="lil", rng=0)
    table[:, 0] = np.arange(500)[:, None] % 3
    table, y = table.tocsr(), np.arange(500) % 3
    forest = weald.SyntheticForestClassifier(30, leaf_sizes=[1, 5], random_state=0).fit(table, y)
    expected, dense = forest.predict_proba(table), table.toarray()
    assert (expected.argmax(axis=1) == y).mean() > 0.9
    assert_array_equal(forest.predict_proba(dense), expected)
    assert_array_equal(forest.predict_proba(table[499:]), expected[499:])
    assert_array_equal(predict_oob(forest, dense), predict_oob(forest, table))


def test_column_of_zero_weight_has_no_effect():
    forest = weald.SyntheticForestRegressor(20, feature_weights=[0, 1, 1, 1]).fit(X, Y)
    assert_array_equal(forest.predict(X * [-1, 1, 1, 1]), forest.predict(X))


def test_partial_dependence_averages_the_predictions():
    forest = weald.SyntheticForestRegressor(20, random_state=0).fit(X, Y)
    expected = [forest.predict(np.c_[np.full(150, value), X[:, 1:]]).mean() for value in (-1, 1)]
    assert_allclose(weald.compute_partial_dependence(forest, X, 0, grid=[-1, 1]).values, expected)


def test_shap_values_are_refused():
    with pytest.raises(weald.CapabilityError, match="estimates of other forests"):
        weald.compute_shap_values(weald.SyntheticForestRegressor(10).fit(X, Y), X)


@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [
        ({"leaf_sizes": []}, Y > 0, "leaf_sizes"),
        ({"leaf_sizes": (1, 0)}, Y > 0, "leaf_sizes"),
        ({"leaf_sizes": 5}, Y > 0, "leaf_sizes"),
        ({"n_estimators": 2**19}, Y > 0, "set of 5 forests"),
        ({"bootstrap": False, "oob_score": True}, Y > 0, "oob_score=True needs"),
        ({}, X > 0, "1 column for a synthetic forest, got 4"),
        ({}, np.arange(600) % 300, "300 classes"),
    ],
)
def test_invalid_input_is_rejected(parameters, y, message):
    with pytest.raises(ValueError, match=message):
        weald.SyntheticForestClassifier(**parameters).fit(np.resize(X, (len(y), 4)), y)
