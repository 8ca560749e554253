"""Forests whose leaves hold a large part of the rows, against their explicit forest weights."""

import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import weald
from weald import _core
from weald._model.queries import make_held_out_query, select_trees
from weald.results.distribution import ConditionalDistribution

ROW_COUNT = 4000
ROWS = np.arange(5)


def make_table(kind):
    """Return X, two responses, and the arguments of a fit."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROW_COUNT, 2))
    y = rng.normal(size=(ROW_COUNT, 2))
    if "zeros" in kind:
        y *= X[:, :1] > 1
        y[0] = 1e6  # A held-out row that dominates its leaves.
    else:
        X = np.c_[X[:, 0] > 0, np.ones(ROW_COUNT)]
        y += X
    if "weighted" not in kind:
        return X, y, {}
    weights = rng.uniform(0.1, 3, ROW_COUNT)
    weights[1] = 1e7
    return X, y, {"sample_weight": weights, "clusters": rng.integers(0, 500, ROW_COUNT)}


def list_queries(forest, X):
    fitted = forest.get_fitted_forest()
    held_out = make_held_out_query(fitted.model, ROWS)
    out_of_bag = _core.Query(X[ROWS], out_of_bag=True, training_rows=ROWS)
    trees = np.arange(1, fitted.model.tree_count, dtype=np.uint32)
    return [fitted.make_query(X[ROWS]), out_of_bag, held_out, select_trees(held_out, trees)]


def compute_weights(forest, query):
    fitted = forest.get_fitted_forest()
    parts = _core.compute_weights(fitted.model, query, fitted.context)
    return csr_array(parts, shape=(len(query), ROW_COUNT)).toarray()


KINDS = ["zeros", "weighted zeros", "duplicates", "weighted duplicates"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("honesty", [True, False])
def test_distributions_match_the_weights(kind, honesty):
    X, y, arguments = make_table(kind)
    forest = weald.DistributionalForest(
        24, honesty=honesty, ci_group_size=2, centering=False, random_state=0
    ).fit(X, y, **arguments)
    points, observed = forest.predict_distribution(X[ROWS]).points, y[10 + ROWS] + 0.1
    for query in list_queries(forest, X):
        actual = ConditionalDistribution(replace(points, query=query))
        for row, weights in enumerate(compute_weights(forest, query)):
            support, w, one = y[weights > 0], weights[weights > 0], actual[row]
            for levels in [0.03, 0.6], [0, 1]:
                expected = np.quantile(support, levels, 0, weights=w, method="inverted_cdf")
                assert_array_equal(one.quantile(levels)[0], expected.T)
            assert_allclose(one.cdf(0.0)[0], w @ (support <= 0), atol=1e-12)
            assert_allclose(one.joint_cdf([0, 0.5]), w @ (support <= [0, 0.5]).all(1), atol=1e-12)
            covariance = np.cov(support.T, aweights=w, ddof=0)
            assert_allclose(one.cov()[0], covariance, rtol=1e-7, atol=1e-12)
            assert_allclose(one.effective_size(), 1 / (w @ w))
            assert np.isin(one.sample(20, 0)[0, 0], support[:, 0]).all()
            if row > 1:
                continue
            distinct, indices = np.unique(support, axis=0, return_inverse=True)
            masses = np.bincount(indices.ravel(), w)
            scores = actual.crps(observed)[row, 0], actual.energy_score(observed)[row]
            for width, score in zip((1, 2), scores, strict=True):
                part = distinct[:, :width]
                distances = cdist(observed[[row], :width], part)[0]
                assert_allclose(score, masses @ distances - masses @ cdist(part, part) @ masses / 2)


@pytest.mark.parametrize("kind", ["zeros", "duplicates"])
def test_a_row_does_not_depend_on_earlier_calls_or_other_rows(kind):
    X, y, _ = make_table(kind)
    forests = [weald.DistributionalForest(8, random_state=0).fit(X, y) for _ in range(2)]
    batch = forests[0].predict_distribution(X[:40])
    for call in (
        lambda d, rows: d.quantile([0.2, 0.99]),
        lambda d, rows: d.quantile([0.3, 0.99]),
        lambda d, rows: d.cdf([0.3, 0.99]),
        lambda d, rows: d.std(),
        lambda d, rows: d.crps(y[rows]),
    ):
        expected = call(batch, slice(40))
        for row in range(39, 30, -1):
            one = forests[1].predict_distribution(X[[row]])
            assert_array_equal(call(one, [row])[0], expected[row])


def test_samples_of_merged_leaves_have_the_weights():
    rng = np.random.default_rng(0)
    X, y = np.zeros((ROW_COUNT, 1)), rng.poisson(1, ROW_COUNT)
    distribution = weald.QuantileForest(4, random_state=0).fit(X, y).predict_distribution(X[:1])
    draws = distribution.sample(40_000, random_state=0)[0].astype(int)
    expected = np.bincount(y, distribution.weights.toarray()[0])
    assert_allclose(np.bincount(draws, minlength=len(expected)) / len(draws), expected, atol=0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_local_linear_estimates_match_the_weights(kind):
    X, y, arguments = make_table(kind)
    y = y[:, 0].clip(max=5)
    forest = weald.LocalLinearForest(24, ridge=0, linear_features=[0], random_state=0)
    forest.fit(X, y, **arguments)
    for query in list_queries(forest, X):
        estimates = forest.get_fitted_forest().predict(query)
        for row, weights in enumerate(compute_weights(forest, query)):
            design = np.c_[np.ones(ROW_COUNT), X[:, 0] - X[row, 0]] * np.sqrt(weights)[:, None]
            expected = np.linalg.lstsq(design, y * np.sqrt(weights))[0][0]
            assert_allclose(estimates[row], expected, rtol=1e-4, atol=1e-6)


def test_local_linear_errors_without_a_slope_are_those_of_the_mean():
    X, y, _ = make_table("duplicates")
    errors = [
        forest.fit(X, y[:, 0]).predict(X[ROWS], return_std_error=True, bias_aware=False)[1]
        for forest in (
            weald.LocalLinearForest(100, ridge=0.1, ci_group_size=2, random_state=0),
            weald.RegressionForest(100, ci_group_size=2, random_state=0),
        )
    ]
    assert_allclose(*errors, rtol=1e-7)


@pytest.mark.parametrize("is_discrete", [False, True])
@pytest.mark.parametrize("method", ["nelson_aalen", "leaf_hazards"])
def test_hazards_match_the_weights(method, is_discrete):
    X, y, arguments = make_table("weighted duplicates")
    time = np.ceil(3 * np.abs(y[:, 0])) if is_discrete else np.abs(y[:, 0])
    event, grid = y[:, 1] < 2, np.array([0.5, 1, 3])
    forest = weald.SurvivalForest(12, method=method, random_state=0)
    fitted = forest.fit(X, time, event=event, **arguments).get_fitted_forest()
    _, ranks = np.unique(time, return_inverse=True)

    def compute_hazards(query):
        for weights in compute_weights(forest, query):
            at_risk = np.bincount(ranks, weights)[::-1].cumsum()[::-1][ranks]
            terms = event * weights / np.where(at_risk > 0, at_risk, 1)
            yield terms @ (time[:, None] <= grid) if weights.any() else np.full(3, np.nan)

    for query in list_queries(forest, X)[:3]:
        parts = [query]
        if method == "leaf_hazards":
            parts = [select_trees(query, np.array([tree])) for tree in range(12)]
        expected = np.ma.masked_invalid([list(compute_hazards(part)) for part in parts]).mean(0)
        arguments = fitted.model, query, grid, "cumulative_hazard", fitted.context
        assert_allclose(_core.predict_survival_curves(*arguments), expected.filled(np.nan))


def test_held_out_contrasts_match_the_weights():
    X, y, _ = make_table("duplicates")
    treatment = np.arange(ROW_COUNT) % 2
    forest = weald.CausalDistributionalForest(12, ci_group_size=1, max_samples=0.3, random_state=0)
    forest.fit(X, y[:, 0], treatment=treatment, y_hat=X[:, 0], treatment_hat=X[:, 1] / 2)
    fitted = forest.get_fitted_forest()
    for tree in range(12):
        query = select_trees(make_held_out_query(fitted.model, ROWS), np.array([tree]))
        parts = _core.compute_weights(fitted.model, query, fitted.context)
        for weights, actual in zip(
            csr_array(parts, shape=(len(ROWS), ROW_COUNT)).toarray(),
            fitted.predict(query),
            strict=True,
        ):
            if weights.any():
                control, treated = (
                    np.average(y[:, 0], weights=weights * (treatment == arm)) for arm in (0, 1)
                )
                assert_allclose(actual, treated - control)


def test_caches_do_not_keep_a_model_alive():
    X, y, _ = make_table("duplicates")
    forest = weald.DistributionalForest(100, ci_group_size=2, random_state=0).fit(X, y)
    distribution = forest.predict_distribution(X[:1])
    weald.mmd_test(distribution, distribution.transform(np.abs))
    distribution.prediction_region()
    model = weakref.ref(forest.get_fitted_forest().model)
    del forest, distribution
    gc.collect()
    assert model() is None
