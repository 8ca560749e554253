"""Invariants on generated tables with ties, missing values, weights and clusters."""

import numpy as np
import pytest
from forests import find_forests, fit_forest, parametrize_forests, predict_matrix
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import weald
from weald._model.capabilities import Capability

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
few_examples = settings(max_examples=25, deadline=None, derandomize=True, database=None)

NUMBERS = st.integers(-3, 3).map(float) | st.floats(-1e6, 1e6).map(lambda x: round(x, 6))
# Tuning needs more rows than these tables have.
WITH_WEIGHTS = [name for name in find_forests(Capability.WEIGHTS) if name != "TunedForest"]
WITH_WEIGHTED_RESPONSES = sorted({*WITH_WEIGHTS} & {*find_forests(Capability.DISTRIBUTION)})


@st.composite
def draw_fit_arguments(draw):
    row_count, column_count = draw(st.integers(12, 60)), draw(st.integers(1, 4))
    cells = NUMBERS | st.sampled_from([np.nan, np.inf, -np.inf])
    X = draw(arrays(float, (row_count, column_count), elements=cells, fill=NUMBERS))
    X[:, 0] += np.random.default_rng(row_count).integers(5, size=row_count)
    y = draw(arrays(float, row_count, elements=NUMBERS, fill=st.nothing()))
    weights = draw(st.none() | arrays(float, row_count, elements=st.sampled_from([1, 0, 0.01, 7])))
    if weights is not None:
        weights[:8] = 1
    clusters = draw(st.sampled_from([None, np.arange(row_count) % 8]))
    parameters = {
        "random_state": draw(st.integers(0, 99)),
        "min_samples_split": draw(st.integers(2, 8)),
        "columns": {"clusters": clusters},
    }
    return X, y, weights, parameters


@parametrize_forests(WITH_WEIGHTED_RESPONSES)
@few_examples
@given(draw_fit_arguments())
def test_weights_are_probabilities_and_quantiles_are_ordered_responses(name, arguments):
    X, y, sample_weight, parameters = arguments
    dist = fit_forest(name, X, y, sample_weight, **parameters).predict_distribution(X)
    kept = np.full(len(y), True) if sample_weight is None else sample_weight > 0
    weights, quantiles = dist.weights.toarray(), dist.quantile(np.linspace(0, 1, 11))
    assert weights.min() >= 0
    assert not weights[:, ~kept].any()
    assert_allclose(weights.sum(axis=1), 1)
    assert (np.diff(quantiles) >= 0).all()
    assert np.isin(quantiles, y[kept]).all()


@parametrize_forests(WITH_WEIGHTED_RESPONSES)
@few_examples
@given(draw_fit_arguments(), st.lists(st.integers(-400, 400), min_size=3, max_size=3))
def test_scaling_by_powers_of_two_is_exact(name, arguments, exponents):
    X, y, weights, parameters = arguments
    x_scale, y_scale, weight_scale = np.ldexp(1.0, exponents)
    scaled_weights = None if weights is None else weights * weight_scale
    scaled = fit_forest(name, X * x_scale, y * y_scale, scaled_weights, **parameters)
    expected = predict_matrix(fit_forest(name, X, y, weights, **parameters), X)
    assert_array_equal(predict_matrix(scaled, X * x_scale), expected * y_scale)


@parametrize_forests(["RandomForestRegressor", "RegressionForest", "QuantileForest"])
@few_examples
@given(draw_fit_arguments())
def test_no_row_or_cluster_leaks_into_its_out_of_bag_estimate(name, arguments):
    X, y, weights, parameters = arguments
    clusters = parameters["columns"]["clusters"]
    is_excluded = np.arange(len(y)) == 0 if clusters is None else clusters == 0
    # Two fixed extremes keep the response's scaling the same.
    y = np.concatenate([y[:1], [-1e7, 1e7], y[3:]])
    before, after = (
        fit_forest(name, X, values, weights, **parameters).oob_predict(X)[is_excluded]
        for values in (y, np.where(is_excluded, 12345.0, y))
    )
    assert_array_equal(before, after)


@few_examples
@given(draw_fit_arguments())
def test_splits_are_independent_of_the_estimation_rows(arguments):
    X, y, weights, parameters = arguments
    y = np.concatenate([[-1e7, 1e7], y[2:]])
    first = fit_forest("RegressionForest", X, y, weights, n_estimators=1, **parameters)
    is_estimation_row = first.predict_distribution(X).weights.sum(axis=0) > 0
    is_estimation_row[:2] = False
    second = fit_forest(
        "RegressionForest",
        X,
        np.where(is_estimation_row, -y, y),
        weights,
        n_estimators=1,
        **parameters,
    )
    assert_array_equal(first.apply(X), second.apply(X))


@parametrize_forests(
    [
        "BoostedForest",
        "DistributionalForest",
        "LocalLinearForest",
        "ProbabilityForest",
        "RandomForestRegressor",
    ]
)
@settings(few_examples, max_examples=10)
@given(draw_fit_arguments())
def test_save_and_load_keep_parameters_and_predictions(name, tmp_path_factory, arguments):
    X, y, weights, parameters = arguments
    X[:8, 0] = np.arange(8)
    forest = fit_forest(name, X, y, weights, **parameters)
    path = tmp_path_factory.getbasetemp() / "model"
    forest.save(path)
    loaded = weald.load(path)
    assert loaded.get_params() == forest.get_params()
    assert_array_equal(predict_matrix(loaded, X), predict_matrix(forest, X))


# A regularized forest uses one of the copies. test_regularized.py checks which.
@parametrize_forests([name for name in WITH_WEIGHTS if not name.startswith("Regularized")])
@pytest.mark.parametrize("max_features", [3, None])
def test_split_counts_are_independent_of_the_column_index(name, max_features):
    rng = np.random.default_rng(0)
    copies = np.repeat(rng.uniform(size=(400, 1)), 11, axis=1)
    y = 5 * rng.uniform(size=400)
    forest = fit_forest(name, copies, y, n_estimators=100, max_features=max_features)
    counts = weald._core.count_splits(forest.get_fitted_forest().model, 64).sum(axis=0)
    assert stats.chisquare(counts).pvalue > 1e-4
