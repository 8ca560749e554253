"""ResidualForest, against explicitly computed support points and weights."""

import pickle

import numpy as np
import pytest
from forests import load_as_native
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone

import weald

rng = np.random.default_rng(0)
X = rng.random((200, 3))
Y = np.c_[4 * X[:, 0], X[:, 1] - X[:, 0]] + rng.normal(size=(200, 2)) * 0.2
X_NEW = np.r_[X[Y[:, 0].argmax()][None], rng.random((5, 3))]
OBSERVED = rng.normal(size=(6, 2))
SETTINGS = {"n_estimators": 60, "honesty": False, "ci_group_size": 1, "random_state": 0}


@pytest.fixture(scope="module")
def forest():
    return weald.ResidualForest(**SETTINGS, residual_params={"min_samples_split": 20}).fit(X, Y)


@pytest.fixture(scope="module")
def supports(forest):
    """Return the support points and weights of each row of X_NEW."""
    first = weald.DistributionalForest(**SETTINGS).fit(X, Y)
    shifted = Y - first.oob_predict(X) + first.predict(X_NEW)[:, None]
    weights = forest.residual_forest_.predict_distribution(X_NEW).weights.toarray()
    assert (shifted[0, weights[0] > 0] > Y.max(axis=0)).any(), "at least one point must be clipped"
    return list(zip(shifted.clip(Y.min(axis=0), Y.max(axis=0)), weights, strict=True))


def compute_crps(y, w, observed):
    return w @ abs(y - observed) - w @ abs(y - y[:, None]) @ w / 2


THRESHOLDS, LEVELS = np.array([2.0, -0.1, np.inf, Y[:, 0].max()]), [0.91, 0.07, 1]
METHODS = {
    "mean": (lambda d: d.mean(), lambda y, w, _: w @ y),
    "var": (lambda d: d.var(), lambda y, w, _: w @ (y - w @ y) ** 2),
    "cov": (lambda d: d.cov(), lambda y, w, _: np.cov(y.T, aweights=w, ddof=0)),
    "quantile": (
        lambda d: d.quantile(LEVELS),
        lambda y, w, _: np.quantile(y[w > 0], LEVELS, 0, weights=w[w > 0], method="inverted_cdf").T,
    ),
    "cdf": (
        lambda d: d.cdf(THRESHOLDS),
        lambda y, w, _: np.tensordot(w, y[..., None] <= THRESHOLDS, 1),
    ),
    "joint_cdf": (lambda d: d.joint_cdf([2, 0]), lambda y, w, _: w @ (y <= [2, 0]).all(axis=1)),
    "crps": (
        lambda d: d.crps(OBSERVED),
        lambda y, w, o: [compute_crps(y[:, k], w, o[k]) for k in range(2)],
    ),
    "energy_score": (
        lambda d: d.energy_score(OBSERVED),
        lambda y, w, o: w @ np.linalg.norm(y - o, axis=1) - w @ cdist(y, y) @ w / 2,
    ),
    "effective_size": (lambda d: d.effective_size(), lambda _, w, __: 1 / (w @ w)),
    "functional": (
        lambda d: d.functional(lambda y, w: w @ y.prod(axis=1)),
        lambda y, w, _: w @ y.prod(axis=1),
    ),
}


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("block_size", [2**22, 1], ids=["one block", "a block a row"])
def test_method_matches_brute_force(forest, supports, name, block_size, monkeypatch):
    monkeypatch.setattr("weald.results.weighted_points._BLOCK_CELLS", block_size)
    method, oracle = METHODS[name]
    expected = [oracle(*row, observed) for row, observed in zip(supports, OBSERVED, strict=True)]
    assert_allclose(method(forest.predict_distribution(X_NEW)), expected, atol=1e-9)


@pytest.mark.filterwarnings("ignore:.*never out of bag")
def test_rows_never_out_of_bag_are_nan_and_do_not_affect_other_rows():
    dist = weald.ResidualForest(**SETTINGS | {"n_estimators": 3}).fit(X, Y).oob_distribution(X)
    has_result = ~np.isnan(dist.quantile(0.5)[:, 0])
    assert 0 < has_result.sum() < 200
    for method in (
        lambda d, _: d.mean(),
        lambda d, _: d.cov(),
        lambda d, _: d.cdf(THRESHOLDS),
        lambda d, _: d.joint_cdf([2, 0]),
        lambda d, y: d.crps(y),
        lambda d, y: d.energy_score(y),
    ):
        actual = method(dist, Y)
        assert np.isnan(actual[~has_result]).all()
        assert_allclose(
            actual[has_result], method(dist[has_result], Y[has_result]), atol=1e-12, equal_nan=False
        )
        assert len(method(dist[:0], Y[:0])) == 0


def test_samples_are_support_points_of_the_row(forest, supports):
    draws = forest.predict_distribution(X_NEW).sample(2000, random_state=0)
    for row, (points, weights) in zip(draws, supports, strict=True):
        assert cdist(row.T, points[weights > 0]).min(axis=1).max() < 1e-9
        assert_allclose(row.mean(axis=1), weights @ points, atol=0.04)


def test_indexing_keeps_each_rows_location(forest):
    for dist in forest.predict_distribution(X_NEW), forest.oob_distribution(X):
        assert_array_equal(dist[[4, 1]].quantile(0.3), dist.quantile(0.3)[[4, 1]])
        assert_array_equal(dist[3].mean(), dist.mean()[3:4])
    assert_array_equal(forest.oob_predict(X), forest.oob_distribution(X).mean())
    assert_array_equal(forest.predict(X_NEW), forest.predict_distribution(X_NEW).mean())


def test_one_response_has_no_output_axis():
    dist = weald.ResidualForest(**SETTINGS).fit(X, Y[:, 0]).predict_distribution(X_NEW)
    for result in dist.mean(), dist.std(), dist.quantile(0.5), dist.cdf(1), dist.crps(Y[:6, 0]):
        assert result.shape == (6,)
    assert (
        dist.quantile(LEVELS).shape == dist.sample(3).shape == dist.cdf([0, 1, 2]).shape == (6, 3)
    )
    assert (dist.cdf(dist.quantile(0.5)).diagonal() >= 0.5 - 1e-9).all()


def test_rows_of_zero_weight_are_ignored():
    weights, extreme = np.arange(200) > 0, np.r_[[[1e6, -1e6]], Y[1:]]
    first, second = (weald.ResidualForest(**SETTINGS).fit(X, y, weights) for y in (Y, extreme))
    assert_array_equal(first.predict(X_NEW), second.predict(X_NEW))


def test_methods_that_require_forest_weights_raise(forest):
    dist = forest.predict_distribution(X_NEW)
    for call in lambda: dist.weights, lambda: dist.transform(lambda y: y - y.mean()):
        with pytest.raises(ValueError, match="fit a DistributionalForest"):
            call()
    with pytest.raises(ValueError, match="Standard errors are not available"):
        weald.confidence_interval(forest, X_NEW, lambda d: d.mean())
    with pytest.raises(ValueError, match="Standard errors are not available"):
        weald.mmd_test(dist, dist)


@pytest.mark.parametrize("offset", [-100, 100])
def test_rows_of_zero_weight_do_not_widen_the_range(offset):
    y = Y + offset
    forest = weald.ResidualForest(**SETTINGS).fit(X, y, np.arange(200) > 0)
    extremes = forest.predict_distribution(X).quantile([0, 1])
    assert_array_equal(extremes.min(axis=(0, 2)), y[1:].min(axis=0))
    assert_array_equal(extremes.max(axis=(0, 2)), y[1:].max(axis=0))


def test_file_pickle_and_native_model_keep_both_forests(forest, tmp_path):
    forest.save(tmp_path / "saved")
    expected = forest.predict_distribution(X_NEW).quantile(LEVELS)
    copies = weald.load(tmp_path / "saved"), pickle.loads(pickle.dumps(forest))
    for copy in *copies, load_as_native(forest, tmp_path):
        assert type(copy) is weald.ResidualForest
        assert_array_equal(copy.predict_distribution(X_NEW).quantile(LEVELS), expected)
        assert_array_equal(copy.residual_forest_.apply(X), forest.residual_forest_.apply(X))


def test_residual_forest_has_the_parameters_of_its_fit():
    residual_params = {"n_estimators": 20, "min_samples_split": 20}
    forest = weald.ResidualForest(**SETTINGS, residual_params=residual_params).fit(X, Y)
    second = forest.set_params(residual_params=None, max_depth=1).residual_forest_
    residuals = second.predict_distribution(X).responses
    assert second.get_params().items() >= residual_params.items()
    assert_array_equal(clone(second).fit(X, residuals).predict(X), second.predict(X))


def test_native_model_infers_the_residual_parameters(tmp_path):
    forest = weald.ResidualForest(**SETTINGS, residual_params={"n_estimators": 20}).fit(X, Y)
    native = load_as_native(forest, tmp_path)
    assert (native.n_estimators, native.residual_params) == (60, {"n_estimators": 20})
