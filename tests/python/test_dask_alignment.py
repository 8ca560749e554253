"""Dask collections of mixed types among the arguments of a fit."""

import itertools

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, get_client, wait
from numpy.testing import assert_array_equal

import weald
from weald.dask._alignment import evaluate_arguments

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"x": RNG.normal(size=240), "key": RNG.integers(40, size=240), "w": RNG.uniform(1, 2, 240)}
).eval("y = 10 + 5 * x")
CONVERTERS = {
    "array": lambda data: da.from_array(data.to_numpy(), chunks=120),
    "frame": lambda data: dd.from_pandas(data, npartitions=2),
    "values": lambda data: dd.from_pandas(data, npartitions=2).values,
    "delayed": lambda data: dask.delayed(data.to_numpy()),
    "memory": lambda data: data,
}


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"n_workers": 1, "threads_per_worker": 4, "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, protocol="tcp://", host="127.0.0.1", **options) as client:
        yield client


def fit_forest(X, y, **fit_params):
    return weald.dask.fit(weald.RandomForestRegressor(4, random_state=0), X, y, **fit_params)


def assert_same_forest(actual, expected):
    assert_array_equal(
        actual.get_fitted_forest().model.targets, expected.get_fitted_forest().model.targets
    )
    for index in range(4):
        assert_array_equal(actual.tree(index).threshold, expected.tree(index).threshold)
        assert_array_equal(actual.tree(index).value, expected.tree(index).value)


def shuffle_on_disk():
    return dd.from_pandas(FRAME, npartitions=6).shuffle("key", npartitions=2, shuffle_method="disk")


@pytest.mark.parametrize("table_type", ["array", "frame", "memory"])
@pytest.mark.parametrize(
    "types",
    [("frame", "array", "frame"), ("array", "frame", "array"), ("values", "delayed", "array")],
)
def test_mixed_collections_give_the_forest_of_arguments_in_memory(table_type, types):
    X = CONVERTERS[table_type](FRAME[["x"]])
    y, weights, clusters = (
        CONVERTERS[kind](FRAME[name]) for kind, name in zip(types, ["y", "w", "key"], strict=True)
    )
    assert_same_forest(
        fit_forest(X, y, sample_weight=weights, clusters=clusters),
        fit_forest(X, FRAME["y"], sample_weight=FRAME["w"], clusters=FRAME["key"]),
    )


@pytest.mark.parametrize(
    ("is_x_array", "is_y_array"), list(itertools.product([False, True], repeat=2))
)
def test_disk_shuffle_keeps_all_arguments_aligned(is_x_array, is_y_array):
    lazy = shuffle_on_disk()
    X = lazy[["x"]].values if is_x_array else lazy[["x"]]
    y = lazy["y"].values if is_y_array else lazy["y"]
    forest = fit_forest(X, y, sample_weight=lazy["w"].values)
    rows = (
        lazy.compute()
        .set_index("y")
        .loc[forest.get_fitted_forest().model.targets[:, 0]]
        .reset_index()
    )
    expected = fit_forest(CONVERTERS["frame"](rows[["x"]]), rows["y"], sample_weight=rows["w"])
    assert_same_forest(forest, expected)


def test_disk_shuffle_beside_rows_in_a_fixed_order_raises():
    lazy = shuffle_on_disk()
    with pytest.raises(ValueError, match=r"X comes from a disk shuffle.* and y does not"):
        fit_forest(lazy[["x"]], lazy["y"].compute().to_numpy())
    with pytest.raises(ValueError, match=r"y comes from a disk shuffle.* and X does not"):
        fit_forest(lazy[["x"]].compute().to_numpy(), lazy["y"].values)
    persisted = lazy.persist()
    forest = fit_forest(persisted[["x"]], persisted["y"].compute().to_numpy())
    assert forest.score(FRAME[["x"]], FRAME["y"]) > 0.9


def test_unique_index_confirms_the_order_after_a_disk_shuffle():
    lazy = dd.from_pandas(FRAME, npartitions=2).set_index("w", shuffle_method="disk")
    forest = fit_forest(lazy[["x"]], FRAME.set_index("w").sort_index()["y"])
    assert forest.score(FRAME[["x"]], FRAME["y"]) > 0.9


def test_nondeterministic_graph_raises():
    lazy = dd.from_pandas(FRAME, npartitions=2).map_partitions(pd.DataFrame.sample, frac=1)
    with pytest.raises(ValueError, match="y differs between two evaluations"):
        fit_forest(lazy[["x"]], lazy["y"].values)


def test_series_and_frame_share_one_evaluation_of_a_nondeterministic_graph():
    # A different partition count, so that no result of another test has the same key.
    lazy = dd.from_pandas(FRAME, npartitions=3).map_partitions(pd.DataFrame.sample, frac=1)
    assert fit_forest(lazy[["x"]], lazy["y"]).score(FRAME[["x"]], FRAME["y"]) > 0.9


def test_x_of_an_earlier_fit_is_not_paired_with_a_new_y():
    def shuffle_rows(partition):
        return partition.sample(frac=1).reset_index(drop=True)

    lazy = dd.from_pandas(FRAME, npartitions=2).map_partitions(shuffle_rows, meta=FRAME[:0])
    earlier = evaluate_arguments(get_client(), {"X": lazy[["x"]], "y": lazy["y"]})
    wait(earlier["X"])
    assert fit_forest(lazy[["x"]], lazy["y"]).score(FRAME[["x"]], FRAME["y"]) > 0.9


def test_series_that_dask_sorted_raises_with_x_in_memory():
    descending = FRAME[::-1]
    with pytest.raises(ValueError, match="y and X have different indexes"):
        fit_forest(descending[["x"]], dd.from_pandas(descending["y"], npartitions=2))


def test_partitions_keep_the_declared_order():
    levels = ["low", "unused", "high"]
    grades = pd.Categorical(np.where(FRAME.index < 120, "high", "low"), levels, ordered=True)
    forest = fit_forest(CONVERTERS["frame"](pd.DataFrame({"grade": grades})), FRAME["y"])
    assert forest.tree(0).ordered_levels == {0: tuple(levels)}
    codes = CONVERTERS["frame"](pd.DataFrame({"grade": grades.codes}))
    assert_same_forest(forest, fit_forest(codes, FRAME["y"]))
