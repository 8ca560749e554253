"""Centring: when it applies, what it improves, and what it leaves as published."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import weald

LEVELS = [0.01, 0.1, 0.5, 0.9, 0.99]


def compute_mean(X):
    return 4 * X[:, :4].sum(axis=1)


def draw_sample(row_count=600, seed=0, noise=0.5):
    """Return X and two responses with a common mean and independent noise."""
    rng = np.random.default_rng(seed)
    X = rng.random((row_count, 5))
    return X, compute_mean(X)[:, None] + noise * rng.normal(size=(row_count, 2))


def fit_forest(X, y, tree_count=100, centering="auto", seed=0, **fit_params):
    forest = weald.DistributionalForest(tree_count, centering=centering, random_state=seed)
    return forest.fit(X, y, **fit_params)


X, Y = draw_sample()
X_NEW, Y_NEW = draw_sample(300, seed=1)


@pytest.fixture(scope="module")
def centered():
    return fit_forest(X, Y, 500)


@pytest.fixture(scope="module")
def plain():
    return fit_forest(X, Y, 500, centering=False)


def test_centering_approaches_the_true_distribution(centered, plain):
    assert centered.is_centered_.tolist() == [True, True]
    assert plain.is_centered_.tolist() == [False, False]
    sharp, wide = (forest.predict_distribution(X_NEW) for forest in (centered, plain))
    best_crps = 0.5 / np.sqrt(np.pi)
    assert sharp.crps(Y_NEW).mean() < 1.3 * best_crps < 0.75 * wide.crps(Y_NEW).mean()
    assert stats.kstest(np.diagonal(sharp.cdf(Y_NEW[:, 0])[:, 0]), "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    "mean",
    [lambda X: 2 * X.sum(axis=1), lambda X: 3 * np.sin(8 * X[:, 0]) * np.cos(5 * X[:, 1])],
    ids=["many columns", "no gain in CRPS"],
)
def test_a_common_mean_does_not_look_like_dependence(mean):
    rng = np.random.default_rng(6)
    features = rng.random((2200, 4))
    y = mean(features)[:, None] + 0.5 * rng.normal(size=(2200, 2))
    sharp, wide = (
        fit_forest(features[200:], y[200:], 500, centering).predict_distribution(features[:200])
        for centering in ("auto", False)
    )
    assert abs(sharp.corr()[:, 0, 1].mean()) < 0.12 < 0.35 < wide.corr()[:, 0, 1].mean()


def test_trees_and_weights_are_those_of_the_published_method(centered, plain):
    assert_array_equal(centered.apply(X_NEW), plain.apply(X_NEW))
    first, second = (forest.predict_distribution(X_NEW).weights for forest in (centered, plain))
    assert (first != second).nnz == 0


def test_clipping_keeps_the_range_and_the_mean():
    y = np.exp(Y[:, 0] / 2)
    forest = fit_forest(X, y)
    distribution = forest.predict_distribution(X_NEW)
    extremes = distribution.quantile([0, 1])
    assert extremes.min() == y.min()
    assert extremes.max() == y.max()
    assert_allclose(distribution.functional(lambda y, w: w @ y), forest.predict(X_NEW), rtol=1e-9)


def test_the_residuals_are_as_wide_as_those_of_new_rows(centered):
    X_test, Y_test = draw_sample(1000, seed=2)
    ratio = centered.predict_distribution(X_test).std().mean() / np.std(
        Y_test - centered.predict(X_test)
    )
    assert 0.9 < ratio < 1.1


def test_a_location_beyond_the_range_keeps_a_spread(centered):
    corners = np.repeat([[0.0], [1.0]], 5, axis=1)
    distribution = centered.predict_distribution(corners)
    assert distribution.std().min() > 0.1
    assert_allclose(distribution.functional(lambda y, w: w @ y), centered.predict(corners), 1e-9)


def test_intervals_cover_the_truth_with_the_error_of_the_location():
    forest = fit_forest(X, Y, 1000)
    means = compute_mean(X_NEW[:100])
    truth = np.column_stack([means, means + 0.64, np.full(100, 0.5), np.zeros(100)])
    interval = weald.confidence_interval(
        forest,
        X_NEW[:100],
        lambda d: np.c_[d.mean()[:, 0], d.quantile(0.9)[:, 0], d.std()[:, 0], d.corr()[:, 0, 1]],
    )
    assert ((interval.lower <= truth) & (truth <= interval.upper)).mean(axis=0).min() >= 0.92
    assert interval.std_error[:, 0].mean() < 2.5 * np.std(interval.estimate[:, 0] - means)


@pytest.mark.parametrize("kind", ["noise", "binary", "rating", "small count", "zero-inflated"])
def test_each_output_is_decided_alone(kind):
    rng = np.random.default_rng(3)
    other = {
        "noise": rng.normal(size=len(X)),
        "binary": (Y[:, 1] > 8) * 1.0,
        "rating": np.round(Y[:, 1]) / 2,
        "small count": rng.poisson(np.exp(compute_mean(X) / 3 - 2)),
        "zero-inflated": np.where(rng.random(len(X)) < 0.05, 0, np.exp(Y[:, 1] / 4)),
    }[kind]
    y = np.column_stack([Y[:, 0], other])
    forest = fit_forest(X, y)
    assert forest.is_centered_.tolist() == [True, False]
    expected = fit_forest(X, y, centering=False).predict_distribution(X_NEW).quantile(LEVELS)
    assert_array_equal(forest.predict_distribution(X_NEW).quantile(LEVELS)[:, 1], expected[:, 1])


def test_large_counts_are_centered_and_stay_integers():
    y = np.random.default_rng(4).poisson(30 * compute_mean(X))
    forest = fit_forest(X, y)
    distribution = forest.predict_distribution(X_NEW)
    assert forest.is_centered_.all()
    for values in distribution.quantile(LEVELS), distribution.sample(5, random_state=0):
        assert_array_equal(values, np.round(values))
    assert_allclose(distribution.functional(lambda y, w: w @ y), forest.predict(X_NEW), atol=0.2)


def test_cluster_effects_are_not_mistaken_for_a_location():
    rng = np.random.default_rng(5)
    clusters = np.arange(1500) // 10
    features = rng.random((150, 5))[clusters]
    y = rng.normal(size=150)[clusters] + 0.1 * rng.normal(size=1500)
    assert fit_forest(features, y).is_centered_.all()
    assert not fit_forest(features, y, clusters=clusters).is_centered_.any()


def test_sample_weights_select_the_population():
    is_heavy = np.arange(len(X)) % 2 == 0
    y = np.where(is_heavy, Y[:, 0], 16 - Y[:, 0])
    forest = fit_forest(X, y, 200, sample_weight=np.where(is_heavy, 1, 1e-6))
    assert forest.is_centered_.all()
    assert np.std(forest.predict(X_NEW) - compute_mean(X_NEW)) < 0.7


def test_rows_of_zero_weight_are_dropped():
    is_kept = np.arange(len(X)) % 3 > 0
    weighted = fit_forest(X, np.where(is_kept, Y[:, 0], 1e9), sample_weight=is_kept)
    expected = fit_forest(X[is_kept], Y[is_kept, 0]).predict(X_NEW, quantiles=LEVELS)
    assert weighted.is_centered_.all()
    assert_array_equal(weighted.predict(X_NEW, quantiles=LEVELS), expected)


@pytest.mark.parametrize(("scale", "origin"), [(2.0**-600, 0), (2.0**600, 0), (1, 2.0**30)])
def test_centering_follows_the_units_of_y(scale, origin):
    y = np.round(Y[:, 0] * 2**16) / 2**16
    expected = fit_forest(X, y).predict(X_NEW)
    assert_allclose(
        (fit_forest(X, y * scale + origin).predict(X_NEW) - origin) / scale, expected, 1e-5
    )


def test_fill_values_do_not_move_the_other_rows():
    y = Y[:, 0].copy()
    y[:5] = 1e20
    clean, filled = (fit_forest(X, values, 300) for values in (Y[:, 0], y))
    errors = [
        np.abs(f.predict(X_NEW, quantiles=0.5) - compute_mean(X_NEW)) for f in (clean, filled)
    ]
    assert filled.is_centered_.all()
    assert errors[1].mean() < 1.5 * errors[0].mean()


def test_a_forest_without_splits_gives_the_marginal_distribution():
    forest = weald.DistributionalForest(50, min_samples_split=len(X), random_state=0).fit(X, Y)
    assert np.ptp(forest.predict(X_NEW), axis=0).max() == 0


def test_the_thread_count_changes_nothing():
    features, y = draw_sample(3000)
    first, second = (
        weald.DistributionalForest(30, random_state=0, n_jobs=count).fit(features, y)
        for count in (1, 3)
    )
    assert first.is_centered_.all()
    assert_array_equal(first.predict(X_NEW), second.predict(X_NEW))


def test_a_merge_averages_the_locations_of_the_same_data():
    forests = [fit_forest(X, Y, seed=seed) for seed in (1, 2)]
    merged = weald.merge(forests)
    errors = [np.std(f.predict(X_NEW)[:, 0] - compute_mean(X_NEW)) for f in (merged, *forests)]
    assert merged.is_centered_.all()
    assert errors[0] < min(errors[1:])
    assert np.std(Y - merged.oob_predict(X)) < np.std(Y - forests[0].oob_predict(X))


def test_other_merges_are_not_centered():
    parts = [(X, Y, 1), (X_NEW, Y_NEW, 2)]
    merged, expected = (
        weald.merge([fit_forest(x, y, centering=centering, seed=seed) for x, y, seed in parts])
        for centering in ("auto", False)
    )
    assert_array_equal(merged.predict(X_NEW), expected.predict(X_NEW))
    mixed = weald.merge([fit_forest(X, Y, seed=1), fit_forest(X, Y, centering=False, seed=2)])
    assert not mixed.is_centered_.any()


def test_a_saved_forest_stays_centered(centered, tmp_path):
    centered.save(tmp_path / "forest.weald")
    loaded = weald.load(tmp_path / "forest.weald")
    expected = centered.predict(X_NEW, quantiles=LEVELS)
    assert_array_equal(loaded.predict(X_NEW, quantiles=LEVELS), expected)


@pytest.mark.parametrize("value", [True, "yes", 0, None])
def test_other_values_of_centering_are_rejected(value):
    with pytest.raises(ValueError, match=f"centering .* be 'auto' or False, got {value!r}"):
        fit_forest(X, Y, centering=value)
