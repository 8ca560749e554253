"""Standard errors that allow for smoothing bias: their coverage, and where they are available."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from forests import WITH_ERRORS, fit_forest, make_response, parametrize_forests
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import weald
from weald import _core
from weald._model.queries import make_held_out_query, select_trees
from weald.halfsample import confidence_ellipsoid
from weald.results.distribution import make_distribution

X = np.random.default_rng(0).random((600, 4))
QUERIES = np.random.default_rng(1).random((150, 4))
NOISE = np.random.default_rng(2).standard_normal(600)


def compute_trend(X):
    return 4 * X.sum(axis=1)


def compute_coverage(interval, truth):
    return np.mean((interval.lower <= truth) & (truth <= interval.upper))


def compute_quantile(distribution):
    return distribution.quantile(0.8)


@pytest.fixture(scope="module")
def forest():
    return weald.RegressionForest(500, random_state=0).fit(X, compute_trend(X) + NOISE)


@pytest.mark.parametrize("oob", [False, True])
@pytest.mark.parametrize(
    ("functional", "offset"), [(None, 0), (compute_quantile, stats.norm.ppf(0.8))]
)
def test_intervals_cover_a_trend_that_sampling_errors_miss(forest, functional, offset, oob):
    rows = X if oob else QUERIES
    interval, plain = (
        weald.confidence_interval(forest, rows, functional, oob=oob, bias_aware=bias_aware)
        for bias_aware in (True, False)
    )
    assert compute_coverage(plain, compute_trend(rows) + offset) < 0.8
    assert compute_coverage(interval, compute_trend(rows) + offset) > 0.92
    assert_array_equal(interval.estimate, plain.estimate)
    assert_array_equal([interval.sampling_error, plain.sampling_error], [plain.std_error] * 2)


@pytest.mark.parametrize("functional", [None, compute_quantile])
def test_intervals_are_little_wider_where_the_truth_is_constant(functional):
    forest = weald.RegressionForest(500, random_state=0).fit(X, NOISE)
    interval = weald.confidence_interval(forest, QUERIES, functional)
    assert 1 <= interval.std_error.mean() / interval.sampling_error.mean() < 1.3


def test_ellipsoids_cover_a_trend_that_sampling_errors_miss():
    def compute_means(X):
        return np.c_[compute_trend(X), 6 * (X[:, 0] - X[:, 1])]

    forest = weald.RegressionForest(500, random_state=0)
    forest.fit(X, compute_means(X) + np.c_[NOISE, NOISE[::-1]])
    truth = compute_means(QUERIES)
    region, plain = (confidence_ellipsoid(forest, QUERIES, bias_aware=b) for b in (True, False))
    assert plain.contains(truth).mean() < 0.7
    assert region.contains(truth).mean() > 0.9
    assert (np.linalg.eigvalsh(region.covariance - plain.covariance) > -1e-12).all()


def test_local_linear_forest_counts_curvature_as_bias_but_not_a_trend():
    def compute_ratio(y):
        forest = weald.LocalLinearForest(300, ridge=0, random_state=0).fit(X, y + NOISE / 4)
        interval = weald.confidence_interval(forest, QUERIES)
        return interval.std_error.mean() / interval.sampling_error.mean()

    assert compute_ratio(compute_trend(X)) < 1.4
    assert compute_ratio(np.cos(7 * X).sum(axis=1)) > 1.8


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_forests(WITH_ERRORS)
def test_each_forest_has_both_errors_for_any_batch_and_after_loading(name, tmp_path):
    rows, weights = X[:200], np.resize([1, 2, 0, 1, 3], 200)
    columns = {"clusters": np.arange(200) // 2}
    forest = fit_forest(
        name, rows, make_response(4 * rows[:, 0]), weights, columns=columns, n_estimators=60
    )
    interval = weald.Estimate(*forest.predict(QUERIES, return_std_error=True))
    _, sampling_error = forest.predict(QUERIES, return_std_error=True, bias_aware=False)
    assert_array_equal(interval.sampling_error, sampling_error)
    assert (interval.std_error >= sampling_error).all()
    assert (interval.std_error > sampling_error).any()
    forest.save(tmp_path / "model")
    for copy in weald.load(tmp_path / "model"), pickle.loads(pickle.dumps(forest)):
        assert_array_equal(copy.predict(QUERIES[7:8], True)[1], interval.std_error[7:8])
    oob_predict = getattr(forest, "oob_predict_proba", forest.oob_predict)
    oob = weald.Estimate(*oob_predict(rows, return_std_error=True))
    assert_array_equal(oob.sampling_error, oob_predict(rows, True, bias_aware=False)[1])


def test_functional_may_use_an_array_with_one_value_for_each_row(forest):
    offsets = 1000 * np.arange(20)
    shifted = weald.confidence_interval(forest, X[:20], lambda d: d.quantile(0.8) - offsets)
    expected = weald.confidence_interval(forest, X[:20], compute_quantile)
    assert_allclose(shifted.std_error, expected.std_error)


def test_functional_of_the_mean_has_about_the_error_of_the_mean(forest):
    doubled = weald.confidence_interval(forest, QUERIES, lambda d: 2 * d.mean())
    expected = weald.confidence_interval(forest, QUERIES)
    assert np.mean(doubled.std_error / 2 / expected.std_error) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("estimator", [weald.RegressionForest, weald.LocalLinearForest])
def test_errors_scale_with_the_response_without_overflow(estimator):
    def compute_errors(unit):
        forest = estimator(100, random_state=0).fit(X, unit * (np.sin(9 * X[:, 0]) + NOISE / 4))
        return forest.predict(QUERIES, return_std_error=True)[1] / unit

    assert_allclose([compute_errors(2.0**700), compute_errors(2.0**-700)], [compute_errors(1)] * 2)


def test_neighbors_are_drawn_by_their_forest_weight():
    weights = np.resize([1, 5, 0], len(X))
    forest = weald.RegressionForest(3000, max_depth=3, random_state=0)
    fitted = forest.fit(X, compute_trend(X), weights).get_fitted_forest()
    rows = _core.draw_neighbors(fitted.model, fitted.make_query(QUERIES), 200, fitted.context)
    columns = np.c_[X, weights == 5, np.arange(len(X)) / len(X)]
    expected = forest.predict_distribution(QUERIES).weights @ columns
    assert (weights[rows] > 0).all()
    assert np.abs(columns[rows].mean(axis=1) - expected).mean(axis=0).max() < 0.03


@pytest.mark.parametrize("min_samples_leaf", [1, 70])
@pytest.mark.parametrize("output_count", [1, 2])
def test_cached_means_of_neighbors_are_those_of_their_weights(min_samples_leaf, output_count):
    y = np.c_[compute_trend(X), NOISE][:, :output_count]
    forest = weald.RegressionForest(200, min_samples_leaf=min_samples_leaf, random_state=0)
    fitted = forest.fit(X, y, clusters=np.arange(len(X)) // 2).get_fitted_forest()
    trees = np.arange(_core.count_neighbor_trees(fitted.model), dtype=np.uint32)
    query = select_trees(make_held_out_query(fitted.model, np.array([7, 3, 7, 599])), trees)
    distribution = make_distribution(fitted, query)
    assert_allclose(distribution.mean(), distribution.weights @ y)


def test_threads_may_share_the_first_call(forest):
    copy = pickle.loads(pickle.dumps(forest))
    with ThreadPoolExecutor(4) as pool:
        errors = list(pool.map(lambda _: copy.predict(QUERIES, True)[1], range(4)))
    assert_array_equal(errors, [forest.predict(QUERIES, True)[1]] * 4)


def test_bias_aware_must_be_a_boolean(forest):
    with pytest.raises(ValueError, match=r"bias_aware.*'no'"):
        forest.predict(QUERIES, return_std_error=True, bias_aware="no")
