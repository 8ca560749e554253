"""`transform` of distributions whose points are shifted, against explicitly computed points."""

import pickle
import threading
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import cdist

import weald
from weald._model.queries import make_held_out_query

rng = np.random.default_rng(0)
X = rng.random((300, 3))
Y = np.c_[8 * X[:, 0], 5 * X[:, 1] - 5 * X[:, 0]] + rng.normal(size=(300, 2)) * 0.2
X_NEW = np.r_[X[Y[:, 0].argmax()][None], rng.random((5, 3))]
OBSERVED = rng.normal(size=(6, 2))


def mix_outputs(y):
    """Neither output is monotone, so each row's points must be sorted again."""
    return np.c_[np.sin(2 * y[:, 0]), y[:, 0] * y[:, 1]]


def get_supports(dist):
    """Return each row's points and weights."""
    supports = []
    dist.functional(lambda y, w: supports.append((y, w)) or 0)
    return supports


@pytest.fixture(scope="module", params=[weald.ResidualForest, weald.DistributionalForest])
def forest(request):
    return request.param(60, random_state=0).fit(X, Y)


@pytest.fixture(scope="module")
def dist(forest):
    return forest.predict_distribution(X_NEW)


LEVELS, THRESHOLDS = [0.913, 0.071, 1], np.array([0.3, -2, np.inf])
METHODS = {
    "mean": (lambda d: d.mean(), lambda y, w, _: w @ y),
    "var": (lambda d: d.var(), lambda y, w, _: w @ (y - w @ y) ** 2),
    "cov": (lambda d: d.cov(), lambda y, w, _: np.cov(y.T, aweights=w, ddof=0)),
    "quantile": (
        lambda d: d.quantile(LEVELS),
        lambda y, w, _: np.quantile(y, LEVELS, 0, weights=w, method="inverted_cdf").T,
    ),
    "cdf": (
        lambda d: d.cdf(THRESHOLDS),
        lambda y, w, _: np.tensordot(w, y[..., None] <= THRESHOLDS, 1),
    ),
    "joint_cdf": (lambda d: d.joint_cdf([0.5, 0]), lambda y, w, _: w @ (y <= [0.5, 0]).all(axis=1)),
    "crps": (
        lambda d: d.crps(OBSERVED),
        lambda y, w, o: w @ abs(y - o) - np.einsum("i,ijk,j->k", w, abs(y - y[:, None]), w) / 2,
    ),
    "energy_score": (
        lambda d: d.energy_score(OBSERVED),
        lambda y, w, o: w @ np.linalg.norm(y - o, axis=1) - w @ cdist(y, y) @ w / 2,
    ),
    "functional": (lambda d: d.functional(lambda y, w: w @ y**3), lambda y, w, _: w @ y**3),
    "transform": (
        lambda d: d.transform(lambda y: y.sum(axis=1)).transform(np.cos).mean(),
        lambda y, w, _: w @ np.cos(y.sum(axis=1)),
    ),
}


@pytest.mark.parametrize("name", METHODS)
def test_method_matches_brute_force_in_any_block_size(dist, name, monkeypatch):
    method, oracle = METHODS[name]
    supports = zip(get_supports(dist), OBSERVED, strict=True)
    expected = [oracle(mix_outputs(y), w, observed) for (y, w), observed in supports]
    actual = method(dist.transform(mix_outputs))
    assert_allclose(actual, expected, atol=1e-11)
    monkeypatch.setattr("weald.results.weighted_points._BLOCK_CELLS", 1)
    assert_array_equal(method(dist.transform(mix_outputs)), actual)


def test_samples_are_the_transformed_samples(dist):
    expected = dist.sample(50, random_state=0).prod(axis=1)
    assert_array_equal(dist.transform(lambda y: y.prod(axis=1)).sample(50, 0), expected)


def test_result_has_the_names_and_responses_of_the_function(dist):
    named = dist.transform(lambda y: pd.DataFrame({"a": y[:, 1], "b": y[:, 0] > 4}))
    assert_array_equal(named.responses, np.c_[Y[:, 1], Y[:, 0] > 4])
    assert_allclose(named.mean()[:, 1], 1 - dist.cdf(4)[:, 0], atol=1e-12)
    assert named.mean()[0, 1] == 1
    reordered = pd.DataFrame(OBSERVED[:, ::-1], columns=["b", "a"])
    assert_array_equal(named.crps(reordered), named.crps(OBSERVED))


def test_zero_rows_do_not_call_the_function(dist):
    empty = dist[:0].transform(np.vectorize(abs))
    assert empty.mean().shape == empty.quantile(0.5).shape == empty.std().shape == (0, 2)
    assert empty.sample(3).shape == (0, 2, 3)


@pytest.mark.filterwarnings("ignore:.*never out of bag")
def test_rows_without_a_distribution_stay_nan():
    oob = weald.ResidualForest(3, random_state=0).fit(X, Y).oob_distribution(X)
    doubled = oob.transform(lambda y: 2 * y)
    assert 0 < np.isnan(oob.mean()).sum() < Y.size
    for method in lambda d: d.mean(), lambda d: d.std(), lambda d: d.quantile(0.371):
        assert_allclose(method(doubled), 2 * method(oob), atol=1e-12)
    assert_array_equal(doubled.sample(2, 0), 2 * oob.sample(2, 0))


def test_later_changes_to_the_variables_of_the_function_are_ignored(dist):
    direction, results = np.array([1.0, 0]), []
    for threshold in 3, 5:
        results.append(dist.transform(lambda y: y @ direction <= threshold))  # noqa: B023
    direction[:] = 0
    assert_allclose(np.transpose([d.mean() for d in results]), dist.cdf([3, 5])[:, 0], atol=1e-12)


def test_function_may_refer_to_an_object_that_cannot_be_copied(dist):
    lock = threading.Lock()

    def negate(y):
        with lock:
            return -y

    assert_allclose(dist.transform(negate).mean(), -dist.mean())


def test_pickle_keeps_a_chain_of_lambdas(dist):
    transformed = dist.transform(lambda y: y[:, 0] - y[:, 1]).transform(lambda y: np.c_[y, y**2])
    restored = pickle.loads(pickle.dumps(transformed))
    assert_array_equal(restored.quantile(LEVELS), transformed.quantile(LEVELS))
    assert_array_equal(restored.transform(np.cbrt).cov(), transformed.transform(np.cbrt).cov())


def test_value_that_is_not_finite_at_a_shifted_point_raises(dist):
    transformed = dist.transform(lambda y: np.log(np.isin(y[:, 0], Y[:, 0]) * 1.0))
    for method in transformed.mean, transformed.std, lambda: transformed.sample(5):
        with pytest.raises(
            ValueError, match=r"f must be finite, got -inf at the point \[.*shifted"
        ):
            method()


def test_memory_does_not_grow_with_the_weights_of_all_rows(forest, monkeypatch):
    monkeypatch.setattr("weald.results.weighted_points._BLOCK_CELLS", 2**16)
    transformed = forest.predict_distribution(rng.random((3000, 3))).transform(mix_outputs)
    tracemalloc.start()
    transformed.quantile(0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < transformed.effective_size().sum() * 2 * 8 / 2


NOT_ROW_WISE = {
    "centered": lambda y: y - y.mean(axis=0),
    "ranks": lambda y: stats.rankdata(y[:, 0]),
    "outside array": lambda y: y[:, 0] * X[:, 2],
    "row index": lambda y: np.arange(len(y)),
    "above the median": lambda y: y[:, 0] > np.median(y[:, 0]),
    "relative to the maximum": lambda y: y / y.max(axis=0),
    "winsorized": lambda y: np.minimum(y[:, 0], np.quantile(y[:, 0], 0.999)),
}


@pytest.mark.parametrize("name", NOT_ROW_WISE)
def test_function_of_all_rows_raises_for_a_residual_forest(name):
    dist = weald.ResidualForest(20, random_state=0).fit(X, Y).predict_distribution(X_NEW)
    with pytest.raises(ValueError, match="depends on the other rows"):
        dist.transform(NOT_ROW_WISE[name])


@pytest.fixture(scope="module")
def mixed_forests():
    """Return a centered and an uncentered forest of a continuous, a binary and a count output."""
    random = np.random.default_rng(1)
    y = np.c_[Y[:, 0], random.random(300) < X[:, 2], random.poisson(300 * X[:, 1] + 5)]
    centered, plain = (
        weald.DistributionalForest(200, centering=centering, random_state=0).fit(X, y)
        for centering in ("auto", False)
    )
    assert centered.is_centered_.tolist() == [True, False, True]
    return centered, plain


@pytest.fixture(scope="module")
def mixed_dists(mixed_forests):
    return [forest.predict_distribution(X_NEW) for forest in mixed_forests]


def test_explicit_points_are_those_of_the_core(mixed_dists):
    centered, plain = mixed_dists
    copied = centered.transform(np.copy)
    assert_array_equal(copied.quantile(LEVELS), centered.quantile(LEVELS))
    assert_allclose(copied.cov(), centered.cov(), atol=1e-10)
    assert_allclose(copied.mean()[:, :2], centered.mean()[:, :2])
    assert (copied.std()[:, 0] < plain.std()[:, 0] / 2).all()
    counts = centered.sample(20, random_state=0)[:, 2]
    assert_array_equal(counts, counts.round())


def test_weights_and_responses_do_not_depend_on_centering(mixed_dists):
    centered, plain = mixed_dists
    assert_array_equal(centered.weights.toarray(), plain.weights.toarray())
    assert_allclose(centered.weights @ centered.responses, plain.mean())


@pytest.mark.parametrize("name", [*NOT_ROW_WISE, "binary output"])
def test_function_without_shifted_values_gives_the_uncentered_result(mixed_dists, name):
    function = NOT_ROW_WISE.get(name, lambda y: np.exp(y[:, 1]))
    actual, expected = (dist.transform(np.copy).transform(function) for dist in mixed_dists)
    for method in lambda d: d.mean(), lambda d: d.std(), lambda d: d.sample(5, 0):
        assert_array_equal(method(actual), method(expected))


def test_event_that_no_training_row_has_can_have_a_probability(mixed_dists):
    centered = mixed_dists[0]
    median = centered.quantile(0.5)[2, 0]
    assert centered.transform(lambda y: y[:, 0] == median).mean()[2] > 0


def test_replicates_and_held_out_rows_keep_the_transformation(mixed_forests, mixed_dists):
    forest, points = mixed_forests[0], mixed_dists[0].points
    actual, expected = (
        weald.confidence_interval(forest, X_NEW, functional)
        for functional in (
            lambda d: d.transform(lambda y: 3 * y[:, 0]).std(),
            lambda d: 3 * d.std()[:, 0],
        )
    )
    assert_allclose([actual.lower, actual.upper], [expected.lower, expected.upper], atol=1e-9)
    query = make_held_out_query(points.model)
    means = replace(points.transform(lambda y: -y[:, 0]), query=query).compute_means()
    assert_allclose(means[:, 0], -replace(points, query=query).compute_means()[:, 0])
