"""Numbers, names and legends stay readable with large values and long names."""

import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

import weald
from weald import plots
from weald._plotting.axes import get_or_create_axes
from weald._utils.formatting import format_number, shorten_texts

LONG_NAME = "_the sale price in US$ of the <b>house</b>, as the county clerk recorded it in $" * 2


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    levels = [f"_district number {index} of $Saratoga$ county, New York" for index in range(40)]
    X = pd.DataFrame({LONG_NAME: random.uniform(0, 4e6, 400), "area": random.choice(levels, 400)})
    return X, (X[LONG_NAME] + random.normal(2e6, 3e5, 400)).rename(LONG_NAME)


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


def get_tick_labels(axis):
    axis.figure.draw_without_rendering()
    low, high = axis.get_view_interval()
    pairs = zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=True)
    return [label for location, label in pairs if low <= location <= high]


@pytest.mark.parametrize(
    ("value", "digits", "expected"),
    [
        (177_123.4, 4, "177,123"),
        (-9999.96, 4, "-10,000"),
        (1987.2, 3, "1987"),
        (0.000123456, 4, "0.0001235"),
        (-0.0, 4, "0"),
        (1.5e200, 4, "1.5e+200"),
        (np.nan, 4, "nan"),
        (12_345.678_9, None, "12,345.6789"),
        (0.1 + 0.2, None, "0.30000000000000004"),
    ],
)
def test_format_number(value, digits, expected):
    assert format_number(value, digits) == expected


def test_shortened_texts_stay_distinct():
    shortened = shorten_texts([f"{'a' * 30}{index}{'b' * 30}" for index in range(12)] + ["c"], 20)
    assert len(set(shortened)) == 13
    assert max(map(len, shortened)) == 20


def test_tree_nodes_have_no_exponent(data, ax):
    tree = weald.RandomForestRegressor(1, random_state=0).fit(*data).tree(0)
    assert f"{tree.value[0, 0, 0]:,.0f}" in tree.plot(ax).texts[0].get_text()
    assert "e+" not in tree.to_text()


def test_large_ticks_are_grouped_and_do_not_overlap():
    ax = get_or_create_axes(Figure((3, 2)).subplots())
    ax.plot([0, 9e6], [0, 2e4])
    assert "20,000" in [label.get_text() for label in get_tick_labels(ax.yaxis)]
    boxes = [label.get_window_extent() for label in get_tick_labels(ax.xaxis)]
    assert len(boxes) > 1
    assert not any(left.overlaps(right) for left, right in itertools.pairwise(boxes))


def test_the_formatter_of_the_user_is_kept(ax):
    ax.yaxis.set_major_formatter(formatter := PercentFormatter())
    assert get_or_create_axes(ax).yaxis.get_major_formatter() is formatter


def test_long_levels_stay_distinct_and_leave_room_for_the_axes(data, ax):
    forest = weald.RandomForestRegressor(10, random_state=0).fit(*data)
    plots.plot_quantile_bands(forest, data[0], "area", ax=ax)
    assert len({label.get_text() for label in get_tick_labels(ax.xaxis)}) == 30
    assert ax.get_position().height > 0.4


@pytest.mark.filterwarnings("ignore::weald.OverlapWarning")
@pytest.mark.parametrize("arm_count", [2, 4])
def test_overlap_legend_is_above_the_histograms(data, ax, arm_count):
    arms = np.array([f"{LONG_NAME}{index}" for index in range(arm_count)])
    forest = weald.MultiArmCausalForest(20, random_state=0)
    forest.fit(*data, treatment=arms[np.arange(400) % arm_count]).plot_overlap(ax)
    ax.figure.draw_without_rendering()
    legend = ax.get_legend().get_window_extent()
    assert legend.y0 > max(patch.get_window_extent().y1 for patch in ax.patches)
    assert legend.x1 < ax.bbox.x1
