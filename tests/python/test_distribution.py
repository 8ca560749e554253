"""Each functional against its definition on the explicit weights."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import weald

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 4))
Y = np.column_stack([X[:, 0], np.round(X[:, 1])]) + RANDOM.normal(size=(300, 2)).round(1)
QUERIES = RANDOM.normal(size=(25, 4))
OBSERVED = RANDOM.normal(size=(25, 2))
SAMPLE_WEIGHT = RANDOM.exponential(size=300)


@pytest.fixture(scope="module", params=[None, SAMPLE_WEIGHT], ids=["unweighted", "weighted"])
def forest(request):
    return weald.DistributionalForest(100, centering=False, random_state=0).fit(X, Y, request.param)


@pytest.fixture(scope="module")
def dist(forest):
    return forest.predict_distribution(QUERIES)


@pytest.fixture(scope="module")
def weights(dist):
    return dist.weights.toarray()


def test_weights_are_probabilities(weights):
    assert weights.shape == (25, 300)
    assert weights.min() >= 0
    assert_allclose(weights.sum(axis=1), 1)


def test_moments(forest, dist, weights):
    covariances = np.array([np.cov(Y.T, aweights=w, bias=True) for w in weights])
    stds = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
    assert_allclose(dist.mean(), weights @ Y, atol=1e-12)
    assert_array_equal(dist.mean(), forest.predict(QUERIES))
    assert_allclose(dist.cov(), covariances, atol=1e-12)
    assert_allclose(dist.std(), stds)
    assert_allclose(dist.var(), stds**2)
    assert_allclose(dist.corr()[:, 0, 1], covariances[:, 0, 1] / stds.prod(axis=1))
    assert_allclose(dist.effective_size(), 1 / (weights**2).sum(axis=1))


def test_quantiles_in_any_order(dist, weights):
    levels = [0.93, 0.11, 0.52, 0.11]
    expected = [np.quantile(Y, levels, axis=0, weights=w, method="inverted_cdf").T for w in weights]
    assert_array_equal(dist.quantile(levels), expected)
    assert_array_equal(dist.quantile(0.52), dist.quantile(levels)[:, :, 2])
    assert_array_equal(dist.prediction_interval(0.5, calibrate=False), dist.quantile([0.25, 0.75]))


def test_cdfs(dist, weights):
    grid = np.array([0.5, -np.inf, -1.0, np.inf])
    assert_allclose(dist.cdf(grid), np.einsum("qi,ikt->qkt", weights, Y[..., None] <= grid))
    points = np.array([[0.0, 1.0], [np.inf, 0.5]])
    assert_allclose(dist.joint_cdf(points), weights @ (Y[:, None] <= points).all(axis=2))
    assert_allclose(dist.joint_cdf(points[1]), dist.cdf(0.5)[:, 1])


def test_scores(dist, weights):
    def compute_energy_score(points, observed):
        errors = np.linalg.norm(points - observed[:, None], axis=2)
        distances = np.linalg.norm(points - points[:, None], axis=2)
        return (weights * errors).sum(axis=1) - (weights @ distances * weights).sum(axis=1) / 2

    assert_allclose(dist.energy_score(OBSERVED), compute_energy_score(Y, OBSERVED))
    assert_allclose(dist.crps(OBSERVED)[:, 1], compute_energy_score(Y[:, 1:], OBSERVED[:, 1:]))


def test_normal_score_is_hotellings_statistic(dist, weights):
    for w, observed, score in zip(weights, OBSERVED, dist.normal_score(OBSERVED), strict=True):
        n, residual = 1 / (w @ w), observed - w @ Y
        distance = residual @ np.linalg.solve(np.cov(Y.T, aweights=w), residual)
        assert_allclose(score, n / (n + 1) * (n - 2) / (2 * (n - 1)) * distance)
    doubled = dist.transform(lambda y: y[:, [0, 0]])
    assert np.isnan(doubled.normal_score(OBSERVED)).all()


def test_vector_quantiles_solve_the_transport_problem(dist, weights):
    points = np.random.default_rng(1).normal(size=(5, 2))
    members = np.flatnonzero(weights[0])
    cost = ((points[:, None] - Y[members]) ** 2).sum(axis=2)
    sums = np.vstack([np.kron(np.eye(5), np.ones(len(members))), np.tile(np.eye(len(members)), 5)])
    plan = optimize.linprog(cost.ravel(), A_eq=sums, b_eq=[*[0.2] * 5, *weights[0, members]]).x
    expected = 5 * plan.reshape(5, -1) @ Y[members]
    assert_allclose(dist[0].vector_quantile(points)[0], expected.T, atol=1e-6)


def test_draws_follow_the_weights(dist, weights):
    draws = dist.transform(lambda y: np.arange(300)).sample(20_000, random_state=0).astype(int)
    for row in (0, 24):
        counts, used = np.bincount(draws[row], minlength=300), weights[row] > 0
        assert not counts[~used].any()
        assert stats.chisquare(counts[used], 20_000 * weights[row, used]).pvalue > 1e-3
    assert_array_equal(dist.sample(20_000, random_state=0)[3].T, Y[draws[3]])


def test_results_do_not_depend_on_the_block_size(dist, monkeypatch):
    def compute_results():
        return dist.sample(5, 0), dist.functional(lambda y, w: w @ y), dist.joint_cdf(OBSERVED)

    unblocked = compute_results()
    monkeypatch.setattr("weald.results.weighted_points._BLOCK_CELLS", 500)
    for expected, actual in zip(unblocked, compute_results(), strict=True):
        assert_allclose(actual, expected)


def test_transform_and_functional(dist, weights):
    product = dist.transform(lambda y: y[:, 0] * y[:, 1])
    assert_allclose(product.mean(), weights @ Y.prod(axis=1), atol=1e-12)
    assert product.quantile([0.1, 0.9]).shape == (25, 2)
    assert_allclose(dist.functional(lambda y, w: w @ y**3), weights @ Y**3, atol=1e-12)


@pytest.mark.parametrize("rows", [slice(3, 20, 4), [7, 2, 2], np.arange(25) > 20, -1, []])
def test_indexing(dist, rows):
    assert_array_equal(dist[rows].quantile(0.3), dist.quantile(0.3)[rows].reshape(-1, 2))


def test_indexing_preserves_out_of_bag_row_indices(forest):
    oob = forest.oob_distribution(X)
    assert not oob.weights.diagonal().any()
    assert_array_equal(oob[100:][[5, 0]].mean(), forest.oob_predict(X)[[105, 100]])


def test_query_rows_are_copied(forest, dist):
    rows = QUERIES.copy()
    lazy = forest.predict_distribution(rows)
    rows[:] = 0
    assert_array_equal(lazy.quantile(0.5), dist.quantile(0.5))


def test_pickle_preserves_row_and_tree_subsets_and_transforms(forest, dist):
    for original in (
        dist,
        dist.transform(lambda y: y.sum(axis=1)),
        forest.oob_distribution(X)[[7, 3]],
        weald.halfsample.group_distributions(forest, QUERIES)[1],
    ):
        restored = pickle.loads(pickle.dumps(original))
        assert_array_equal(restored.responses, original.responses)
        assert_array_equal(restored.quantile(0.5), original.quantile(0.5))
        assert_array_equal(restored.weights.toarray(), original.weights.toarray())


def test_observed_columns_are_matched_by_name():
    y = pd.DataFrame(Y, columns=["a", "b"])
    dist = weald.DistributionalForest(20, random_state=0).fit(X, y).predict_distribution(X)
    assert_array_equal(dist.crps(y[["b", "a"]]), dist.crps(Y))
    with pytest.raises(ValueError, match="y has the columns"):
        dist.crps(y.rename(columns={"a": "c"}))


@pytest.mark.parametrize(
    ("method", "argument", "message"),
    [
        ("quantile", 50, "q must .* 50"),
        ("prediction_interval", 95, "level must be"),
        ("cdf", np.nan, "t must .*NaN"),
        ("joint_cdf", [1, 2, 3], "points must have 2 coordinates"),
        ("sample", -1, "size must be"),
        ("crps", OBSERVED[:, 0], "y has 1 columns"),
        ("transform", lambda y: y[:5], "The result of f has 5 rows"),
    ],
)
def test_errors_name_the_invalid_argument(dist, method, argument, message):
    with pytest.raises(ValueError, match=message):
        getattr(dist, method)(argument)
