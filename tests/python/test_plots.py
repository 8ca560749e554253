"""The coordinates of each plot's artists, against the results that it shows."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import weald
from weald import plots

NAME = r"$\broken{$"


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.uniform(-1, 1, 600), "kind": random.choice([NAME, "b"], 600)})
    y = {NAME: 2 * X["x"] + random.normal(size=600), "_count": random.poisson(1, 600)}
    return X, pd.DataFrame(y)


@pytest.fixture(scope="module")
def forest(data):
    return weald.DistributionalForest(200, random_state=0).fit(*data)


@pytest.fixture(scope="module")
def dist(forest, data):
    return forest.predict_distribution(data[0][:3])


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()  # Fails if a name was parsed as mathtext.


def find_artist(ax, label):
    return next(artist for artist in ax.get_children() if artist.get_label() == label)


def test_density_with_its_marks_and_intervals(forest, data, dist, ax):
    dist.plot(1, NAME, quantiles=[0.25], ax=ax)
    grid, heights = find_artist(ax, "estimate").get_data()
    assert np.trapezoid(heights, grid) == pytest.approx(1, abs=0.03)
    assert np.trapezoid(heights * grid, grid) == pytest.approx(dist.mean()[1, 0], abs=0.15)
    interval = weald.confidence_interval(forest, data[0][1:2], lambda d: d.quantile(0.25)[:, 0])
    assert interval.std_error > 0
    assert find_artist(ax, "quantiles 25%").get_segments()[0][0, 0] == interval.estimate
    assert ax.patches[1].get_bbox().intervalx == pytest.approx([*interval.lower, *interval.upper])
    mean = weald.confidence_interval(forest, data[0][1:2])
    assert ax.patches[0].get_bbox().intervalx == pytest.approx([mean.lower[0, 0], mean.upper[0, 0]])


def test_counts_get_stems_and_a_classic_forest_no_intervals(data, ax):
    dist = weald.RandomForestRegressor(20).fit(*data).predict_distribution(data[0][:1])
    dist.plot(output="_count", ax=ax)
    values, masses = np.array(find_artist(ax, "estimate").get_segments())[:, 1].T
    np.testing.assert_allclose(masses.cumsum(), dist.cdf(values)[0, 1])
    assert [patch.get_width() for patch in ax.patches] == [0, 0, 0]


def test_residual_distribution_is_drawn_at_its_shifted_points(data, ax):
    dist = weald.ResidualForest(20, random_state=0).fit(*data).predict_distribution(data[0][:3])
    dots = plots.plot_joint(dist, -1, ax=ax).collections[0]
    np.testing.assert_allclose(np.average(dots.get_offsets(), 0, dots.get_sizes()), dist.mean()[2])


def test_two_outputs_get_a_joint_plot(dist, ax):
    dist.plot(2, ax=ax)
    np.testing.assert_allclose(find_artist(ax, "mean").get_xydata()[0], dist.mean()[2])
    dots = ax.collections[0]
    np.testing.assert_allclose(np.average(dots.get_offsets(), 0, dots.get_sizes()), dist.mean()[2])


def test_bands_along_a_numeric_column_fix_the_other_values_of_the_row(forest, data, ax):
    plots.plot_quantile_bands(forest, data[0], "x", row=4, ax=ax)
    grid, median = find_artist(ax, "median").get_data()
    rows = pd.DataFrame({"x": grid, "kind": data[0]["kind"][4]})
    np.testing.assert_array_equal(median, forest.predict_distribution(rows).quantile(0.5)[:, 0])


def test_bands_along_a_categorical_column(forest, data, ax):
    plots.plot_quantile_bands(forest, data[0], 1, levels=[0.8], ax=ax)
    rows = pd.DataFrame({"x": data[0]["x"].quantile(0.5, "lower"), "kind": [NAME, "b"]})
    expected = forest.predict_distribution(rows).prediction_interval(0.8)[:, 0]
    np.testing.assert_allclose([bar.get_bbox().intervaly for bar in ax.patches], expected)


def test_calibration_is_diagonal_also_for_counts_and_shows_a_shift(forest, data, ax):
    X, y = data
    oob = forest.oob_distribution(X)
    _, first, second = plots.plot_calibration(oob, y, ax=ax).lines
    for line in first, second:
        np.testing.assert_allclose(line.get_xdata(), np.arange(1, 100) / 100)
        np.testing.assert_allclose(*line.get_data(), atol=0.05)
    assert ax.get_legend().get_texts()[1].get_text() == "_count"
    assert plots.plot_calibration(oob, y - 1, ax=ax).lines[-2].get_ydata()[49] > 0.7


def test_witness_line(dist, ax):
    first = dist.transform(lambda y: y[:, 0])
    test = weald.mmd_test(first[:2], first[1:])
    grid, values = plots.plot_witness(test, 1, ax=ax).lines[-1].get_data()
    witness = test.witness(grid)
    assert np.abs(values).max() > 0.5 * test.statistic[1] ** 0.5 > 0
    np.testing.assert_allclose(values, witness.estimate[1], atol=1e-12)
    band = find_artist(ax, "95% simultaneous band").get_paths()[0].get_extents().intervaly
    np.testing.assert_allclose(band, [witness.lower[1].min(), witness.upper[1].max()])


def test_witness_map(dist, ax):
    test = weald.mmd_test(dist[:2], dist[1:])
    mesh = test.plot(ax=ax).collections[0]
    values, points = mesh.get_array().ravel(), mesh.get_coordinates().reshape(-1, 2)
    np.testing.assert_allclose(values, test.witness(np.asarray(points)).estimate[0], atol=1e-12)
    assert 0.5 < np.abs(values).max() / test.statistic[0] ** 0.5 <= 1.01


def test_importance_bars_are_sorted_with_the_largest_on_top(ax):
    weald.Importance(np.array([0.2, 0.7, 0.1]), ("a", NAME, "c")).plot(ax, max_features=2)
    assert [bar.get_width() for bar in ax.patches] == [0.2, 0.7]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((3,), "one of the 3 rows"), ((0, "z"), "output must be"), ((0, (1, 1)), "two different")],
)
def test_invalid_rows_and_outputs_raise(dist, arguments, message):
    with pytest.raises(ValueError, match=message):
        dist.plot(*arguments)
