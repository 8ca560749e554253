"""Calibrated prediction intervals and regions, against fresh draws from known distributions."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
import saved_models
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import weald


def draw_table(row_count, seed):
    """Return columns, and two responses with a strong signal and a varying spread."""
    rng = np.random.default_rng(seed)
    X = rng.random((row_count, 4))
    noise = rng.normal(size=(row_count, 2)) * (0.2 + X[:, 3:])
    return X, 6 * X[:, :3].sum(axis=1, keepdims=True) + noise


X, Y = draw_table(1200, 0)
X_NEW, Y_NEW = draw_table(2500, 1)


def compute_coverage(intervals, y, weights=None):
    is_covered = (intervals[..., 0] <= y) & (y <= intervals[..., 1])
    return np.average(is_covered, axis=0, weights=weights)


@pytest.fixture(scope="module")
def forest():
    return weald.DistributionalForest(200, random_state=0).fit(X, Y)


@pytest.mark.parametrize(
    "estimator",
    [
        weald.DistributionalForest(200, centering=False),
        weald.DistributionalForest(200),
        weald.QuantileForest(200),
        weald.RandomForestRegressor(max_features=1),
        weald.ResidualForest(100),
    ],
    ids=["plain", "centered", "quantile", "classic", "residual"],
)
def test_intervals_cover_at_their_level(estimator):
    dist = estimator.set_params(random_state=0).fit(X, Y[:, 0]).predict_distribution(X_NEW)
    for level, tolerance in (0.5, 0.05), (0.9, 0.03):
        coverage = compute_coverage(dist.prediction_interval(level), Y_NEW[:, 0])
        assert coverage == pytest.approx(level, abs=tolerance)


def test_intervals_are_nested_and_within_the_range(forest):
    dist = forest.predict_distribution(X_NEW[:200])
    levels = 1e-6, 0.1, 0.5, 0.8, 0.9, 0.99, 1 - 1e-9
    lower, upper = np.moveaxis([dist.prediction_interval(level) for level in levels], 3, 0)
    bounds = np.concatenate([lower[::-1], upper])
    assert (np.diff(bounds, axis=0) >= 0).all()
    assert (bounds >= Y.min(axis=0)).all()
    assert (bounds <= Y.max(axis=0)).all()


def test_rows_are_independent_and_calibration_is_reproducible(forest):
    dist = forest.predict_distribution(X_NEW[:20])
    expected = dist.prediction_interval()
    assert_array_equal(dist[7].prediction_interval(), expected[7:8])
    assert_array_equal(pickle.loads(pickle.dumps(dist)).prediction_interval(), expected)
    assert dist[:0].prediction_interval().shape == (0, 2, 2)
    assert dist[:0].prediction_region().contains(Y[:0]).shape == (0,)
    assert_array_equal(dist.prediction_interval(0.5, False), dist.quantile([0.25, 0.75]))
    with pytest.raises(ValueError, match="calibrate"):
        dist.prediction_interval(0.9, "no")
    with pytest.raises(ValueError, match="level"):
        dist.prediction_region(90)


def test_transformed_distribution(forest):
    dist = forest.predict_distribution(X_NEW)
    dist[0].prediction_interval()
    difference = dist.transform(lambda y: y[:, 0] - y[:, 1]).prediction_interval()
    assert compute_coverage(difference, Y_NEW[:, 0] - Y_NEW[:, 1]) == pytest.approx(0.9, abs=0.03)


def test_out_of_bag_distribution():
    forest = weald.RegressionForest(200, random_state=0).fit(X, Y)
    assert_allclose(
        compute_coverage(forest.oob_distribution(X).prediction_interval(), Y), 0.9, 0.03
    )


def test_arms_have_their_own_calibration():
    treatment = np.arange(len(X)) % 2
    y = Y[:, 0] + treatment * 20 * (np.random.default_rng(2).random(len(X)) - 0.5)
    forest = weald.CausalDistributionalForest(100, random_state=0)
    forest.fit(X, y, treatment=treatment, y_hat=9.0, treatment_hat=0.5)
    treated_y = Y_NEW[:, 0] + 20 * (np.random.default_rng(3).random(len(X_NEW)) - 0.5)
    for dist, y in zip(forest.predict_distributions(X_NEW), (Y_NEW[:, 0], treated_y), strict=True):
        assert compute_coverage(dist.prediction_interval(), y) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("forest_class", [weald.RandomForestRegressor, weald.RegressionForest])
def test_coverage_follows_the_sample_weights(forest_class):
    rng = np.random.default_rng(0)
    is_heavy = rng.random(10_000) < 0.1  # The columns do not reveal these rows.
    x, weights = rng.random((10_000, 1)), np.where(is_heavy, 20, 1)
    y = rng.normal(size=10_000) * np.where(is_heavy, 5, 1)
    forest = forest_class(100, random_state=0).fit(x[:6000], y[:6000], weights[:6000])
    intervals = forest.predict_distribution(x[6000:]).prediction_interval(0.8)
    assert compute_coverage(intervals, y[6000:], weights[6000:]) == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize("forest_class", [weald.RandomForestRegressor, weald.RegressionForest])
def test_coverage_holds_for_new_clusters(forest_class):
    rng = np.random.default_rng(0)
    clusters = np.arange(1500) // 5
    x = rng.random((300, 2))[clusters] + 1e-3 * rng.random((1500, 2))
    y = rng.normal(size=300)[clusters] + 0.1 * rng.normal(size=1500)
    forest = forest_class(60, random_state=0).fit(x, y, clusters=clusters)
    intervals = forest.predict_distribution(rng.random((2000, 2))).prediction_interval()
    assert compute_coverage(intervals, rng.normal(size=2000)) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("step", [1, 0.3])
def test_discrete_bounds_are_on_the_support(step):
    rng = np.random.default_rng(0)
    y, y_new = (step * rng.poisson(0.2 + 6 * x[:, 0]) for x in (X, X_NEW))
    forest = weald.RandomForestRegressor(50, random_state=0).fit(X, y)
    intervals = forest.predict_distribution(X_NEW).prediction_interval()
    assert np.isin(intervals, y).all()
    assert 0.88 < compute_coverage(intervals, y_new) < 0.94


def test_results_scale_with_huge_responses():
    small, huge = (
        weald.RandomForestRegressor(20, random_state=0)
        .fit(X[:300], Y[:300] * scale)
        .predict_distribution(X_NEW[:50])
        for scale in (1, 2.0**660)
    )
    assert_allclose(huge.prediction_interval() / 2.0**660, small.prediction_interval())
    assert_array_equal(
        huge.prediction_region().contains(Y_NEW[:50] * 2.0**660),
        small.prediction_region().contains(Y_NEW[:50]),
    )


def test_forest_without_out_of_bag_rows_warns_and_widens():
    x, x_new = (6 * X).round(), (6 * X_NEW).round()  # Equal rows make plain intervals collapse.
    dist = weald.ExtraTreesRegressor(30, random_state=0).fit(x, Y[:, 0]).predict_distribution(x_new)
    with pytest.warns(UserWarning, match="approximate.*bootstrap=True"):
        intervals = dist.prediction_interval()
    assert compute_coverage(dist.prediction_interval(calibrate=False), Y_NEW[:, 0]) < 0.7
    assert 0.8 < compute_coverage(intervals, Y_NEW[:, 0]) < 0.93


def test_model_without_held_out_rows_warns():
    dist = weald.RegressionForest(10).fit(X[:3], Y[:3]).predict_distribution(X[:3])
    with pytest.warns(UserWarning, match="not calibrated.*more rows"):
        assert_array_equal(dist.prediction_interval(0.5), dist.quantile([0.25, 0.75]))
    with pytest.warns(UserWarning, match="not calibrated"):
        assert np.isfinite(dist.prediction_region().log_volume).all()


def test_cache_does_not_keep_the_model_alive():
    forest = weald.RandomForestRegressor(10).fit(X[:100], Y[:100])
    forest.predict_distribution(X[:1]).prediction_interval()
    model = weakref.ref(forest.get_fitted_forest().model)
    del forest
    gc.collect()
    assert model() is None


def test_region_covers_at_its_level(forest):
    region = forest.predict_distribution(X_NEW).prediction_region(0.8)
    is_inside = region.contains(Y_NEW)
    assert is_inside.mean() == pytest.approx(0.8, abs=0.04)
    assert_array_equal(pickle.loads(pickle.dumps(region)).contains(Y_NEW), is_inside)


def test_region_follows_the_conditional_correlation():
    data = weald.datasets.make_varying_correlation(1700, random_state=0)
    forest = weald.DistributionalForest(200, random_state=0).fit(data.X[:1500], data.y[:1500])
    matrix = forest.predict_distribution(data.X[1500:]).prediction_region().matrix
    correlations = matrix[:, 0, 1] / np.sqrt(matrix[:, 0, 0] * matrix[:, 1, 1])
    assert np.corrcoef(correlations, data.X[1500:, 0])[0, 1] > 0.5


def test_released_classic_model_warns_and_is_described_from_the_table():
    forest = weald.load(saved_models.DIRECTORY / "format-1/RandomForestRegressor.weald")
    dist = forest.predict_distribution(saved_models.X)
    with pytest.warns(UserWarning, match="not calibrated.*0.1.0"):
        assert_array_equal(dist.prediction_interval(0.5), dist.quantile([0.25, 0.75]))
    assert forest.describe().oob_crps is None
    assert forest.describe(saved_models.X).oob_crps > 0


def test_region_of_many_constant_and_collinear_outputs():
    def extend(y, seed):
        noise = np.random.default_rng(seed).normal(size=(len(y), 26))
        return np.c_[y, y.sum(axis=1), np.full(len(y), 0.1), noise]

    forest = weald.RandomForestRegressor(60, random_state=0).fit(X[:400], extend(Y[:400], 2))
    dist, y_new = forest.predict_distribution(X_NEW[:800]), extend(Y_NEW[:800], 3)
    region = dist.prediction_region()
    assert np.isfinite(region.log_volume).all()
    assert region.contains(y_new).mean() == pytest.approx(0.9, abs=0.05)
    assert (dist[:5].prediction_interval()[:, 3] == 0.1).all()
    y_new[:, 3] = 0.1001
    assert not region.contains(y_new).any()


def test_region_plot_traces_its_boundary():
    frame = pd.DataFrame(Y[:300] * [1, 50], columns=["a", "b"])
    dist = (
        weald.RandomForestRegressor(20, random_state=0)
        .fit(X[:300], frame)
        .predict_distribution(X_NEW)
    )
    boundary = dist[0].prediction_region().plot(ax=Figure().subplots()).lines[0].get_xydata()
    region = dist[np.zeros(len(boundary), dtype=int)].prediction_region()
    for factor, expected in (0.999, True), (1.001, False):
        points = pd.DataFrame(
            region.center + factor * (boundary - region.center), columns=["a", "b"]
        )
        assert (region.contains(points[["b", "a"]]) == expected).all()
    x, y = boundary.T
    area = abs(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2
    assert region.log_volume[0] == pytest.approx(np.log(area), abs=1e-3)
    single = dist[0].transform(lambda y: y[:, 0]).prediction_region()
    length = np.ptp(single.plot(ax=Figure().subplots()).lines[0].get_xdata())
    assert single.log_volume[0] == pytest.approx(np.log(length))


def test_description_estimates_the_scores_of_new_rows():
    forest = weald.DistributionalForest(200, centering=False, random_state=0).fit(X, Y)
    description, dist = forest.describe(), forest.predict_distribution(X_NEW)
    assert_allclose(description.oob_crps, dist.crps(Y_NEW).mean(axis=0), rtol=0.08)
    expected = compute_coverage(dist.quantile([0.05, 0.95]), Y_NEW)
    assert_allclose(description.oob_coverage, expected, atol=0.02)
    assert f"{description.oob_coverage[0]:.1%}" in description.facts["out-of-bag coverage"]


@pytest.mark.parametrize(
    "estimator",
    [
        weald.DistributionalForest(20),
        weald.RegressionForest(20),
        weald.QuantileForest(20, quantiles=[0.3, 0.7]),
        weald.ResidualForest(20),
        weald.RandomForestRegressor(20),
        weald.TunedForest(weald.RandomForestRegressor(20)),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_quantiles_pass_through_a_pipeline(estimator):
    pipeline = make_pipeline(FunctionTransformer(np.sqrt), estimator).fit(X[:150], Y[:150, 0])
    expected = estimator.predict_distribution(np.sqrt(X_NEW[:5])).quantile([0.9, 0.1, 0.5])
    assert_array_equal(pipeline.predict(X_NEW[:5], quantiles=[0.9, 0.1, 0.5]), expected)
    assert_array_equal(pipeline.predict(X_NEW[:5], quantiles=0.1), expected[:, 1])
    with pytest.raises(ValueError, match="quantiles must lie between 0 and 1, got 90"):
        pipeline.predict(X_NEW[:5], quantiles=[90])


@pytest.mark.parametrize("bias_aware", [False, True])
def test_requested_quantiles_have_the_errors_of_fitted_ones(bias_aware):
    default, fitted = (
        weald.QuantileForest(100, quantiles=levels, random_state=0).fit(X[:300], Y[:300, 0])
        for levels in (0.5, [0.2, 0.9])
    )
    actual = default.predict(X_NEW[:5], True, quantiles=[0.2, 0.9], bias_aware=bias_aware)
    assert_allclose(actual, fitted.predict(X_NEW[:5], True, bias_aware=bias_aware))
