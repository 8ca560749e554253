"""Fitting and predicting on a real cluster of worker processes."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster, get_worker
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import weald
from weald.dask import _partitions, _tree_parallel

ROW_COUNT = 1200
RNG = np.random.default_rng(0)
X = RNG.normal(size=(ROW_COUNT, 3))
Y = 3 * X[:, 0] + RNG.normal(size=ROW_COUNT)
W = RNG.random(ROW_COUNT) < 0.5
WEIGHTS = RNG.random(ROW_COUNT) * (RNG.random(ROW_COUNT) < 0.9)
CLUSTERS = RNG.integers(60, size=ROW_COUNT)
FRAME = pd.DataFrame(X, columns=list("abc")).assign(
    c=lambda frame: frame.c.mask(frame.c > 1), kind=np.array(list("uvw"))[CLUSTERS % 3]
)
# This runs on the new workers, which avoids starting another interpreter.
LAZY_IMPORT_CHECK = """
import sys, weald
assert "weald.dask" not in sys.modules
assert weald.dask.fit and "weald.dask" in sys.modules
"""


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    # The scheduler serves a few HTTP routes even without a dashboard.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(dashboard_address=None, scheduler_kwargs=scheduler, **options) as cluster,
        Client(cluster) as client,
    ):
        client.run(exec, LAZY_IMPORT_CHECK, {})
        yield client


def save_to_bytes(forest, directory):
    forest.save(directory / "model")
    return (directory / "model").read_bytes()


def get_leaf_rows(forest):
    return [
        forest.get_fitted_forest().model.get_tree_arrays(index)["members"]
        for index in range(forest.get_fitted_forest().model.tree_count)
    ]


@pytest.mark.parametrize(
    ("name", "params", "y", "fit_params"),
    [
        (
            "DistributionalForest",
            {"n_estimators": 431, "centering": False},
            np.c_[Y, Y**2],
            {"clusters": CLUSTERS},
        ),
        ("RegressionForest", {"n_estimators": 2200, "max_depth": 1}, Y, {}),
        ("RegressionForest", {"n_estimators": 3, "max_samples": 0.8}, Y, {}),
        ("QuantileForest", {"max_samples": 100}, Y, {"sample_weight": WEIGHTS}),
        ("RandomForestClassifier", {"oob_score": True, "class_weight": "balanced"}, Y > 1, {}),
        ("ExtraTreesRegressor", {"bootstrap": True, "early_stopping": True}, Y, {}),
        ("RandomSurvivalForest", {}, np.exp(Y), {"event": W}),
        ("BoostedForest", {}, Y, {}),
        ("ResidualForest", {}, Y, {"sample_weight": WEIGHTS}),
        ("LocalLinearForest", {"criterion": "linear_residuals"}, Y, {}),
        ("CausalForest", {}, Y, {"treatment": W}),
        ("CausalDistributionalForest", {}, Y, {"treatment": W}),
    ],
)
def test_tree_parallel_fit_gives_the_same_model_file(client, tmp_path, name, params, y, fit_params):
    forest = getattr(weald, name)(**{"n_estimators": 40, "random_state": 1} | params)
    expected = save_to_bytes(clone(forest).fit(FRAME, y, **fit_params), tmp_path)
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(weald._core, "TrainingSet")  # No tree may grow in this process.
        assert weald.dask.fit(forest, FRAME, y, **fit_params) is forest
    assert save_to_bytes(forest, tmp_path) == expected


def test_tree_parallel_fit_is_centered_as_a_local_one(client, tmp_path):
    forest, y = weald.DistributionalForest(60, random_state=1), Y + 5 * X.sum(axis=1)
    expected = save_to_bytes(clone(forest).fit(X, y), tmp_path)
    assert weald.dask.fit(forest, X, y).is_centered_.all()
    assert save_to_bytes(forest, tmp_path) == expected


def test_partitions_share_one_location(client):
    rng = np.random.default_rng(0)
    features = rng.random((3000, 4))
    y = 4 * features.sum(axis=1) + 0.5 * rng.normal(size=3000)
    forest = weald.DistributionalForest(400, random_state=0)
    weald.dask.fit(forest, da.from_array(features[:2000], chunks=(1000, 4)), y[:2000])
    distribution = forest.predict_distribution(features[2000:])
    lower, upper = distribution.quantile([0.05, 0.95]).T
    assert distribution.crps(y[2000:]).mean() < 1.2 * 0.5 / np.sqrt(np.pi)
    assert 0.87 < np.mean((lower <= y[2000:]) & (y[2000:] <= upper)) < 0.94


def test_failed_fit_reports_the_cause_and_leaves_the_forest_unfitted(client):
    forest = weald.RegressionForest(10, ci_group_size=2, max_samples=1.0)
    with pytest.raises(ValueError, match="half-sample groups"):
        weald.dask.fit(forest, X, Y, client)
    assert not forest.__sklearn_is_fitted__()


@pytest.mark.parametrize(
    ("forest", "fit_params"),
    [
        (weald.RegressionForest(), {"treatment": W}),
        (weald.RegressionForest(), {"backend": None}),
        (weald.CausalForest(), {}),
        (weald.TunedForest(weald.RegressionForest()), {"treatment": W}),
    ],
)
def test_unknown_and_missing_arguments_raise_the_error_of_fit(client, forest, fit_params):
    with pytest.raises(TypeError, match="argument") as expected:
        forest.fit(X, Y, **fit_params)
    with pytest.raises(TypeError) as actual:
        weald.dask.fit(forest, X, Y, **fit_params)
    assert str(actual.value) == str(expected.value)


def test_partitions_keep_their_accuracy_on_rows_sorted_by_y(client):
    order = np.argsort(Y)
    queries = np.random.default_rng(1).normal(size=(500, 3))
    forest = weald.DistributionalForest(100, random_state=0)

    def compute_error(fitted):
        return np.sqrt(np.mean((fitted.predict(queries) - 3 * queries[:, 0]) ** 2))

    full_error = compute_error(clone(forest).fit(X, Y))
    quarter_error = compute_error(clone(forest).fit(X[:300], Y[:300]))
    weald.dask.fit(forest, da.from_array(X[order], (300, 2)), da.from_array(Y[order], 500))
    assert full_error < compute_error(forest) * 1.1 < quarter_error * 1.1
    assert forest.score(X, Y) > 0.85

    distribution = forest.predict_distribution(queries)
    assert_allclose(distribution.weights @ Y[order], distribution.mean(), atol=1e-9)
    with pytest.raises(ValueError, match="share no half-samples"):
        weald.confidence_interval(forest, queries)
    with pytest.raises(ValueError, match="no out-of-bag rows"):
        forest.oob_predict(X[order])


@pytest.mark.parametrize("clusters", [None, CLUSTERS], ids=["rows", "clusters"])
def test_partitions_are_disjoint_balanced_and_keep_clusters_together(client, clusters):
    forest = weald.RandomForestRegressor(4, bootstrap=False, random_state=0)
    labels = None if clusters is None else da.from_array(clusters, 700)
    weald.dask.fit(forest, da.from_array(X, (300, 3)), Y, sample_weight=WEIGHTS, clusters=labels)
    rows = get_leaf_rows(forest)
    assert_array_equal(np.sort(np.concatenate(rows)), np.flatnonzero(WEIGHTS))
    units = [np.unique(part if clusters is None else clusters[part]) for part in rows]
    assert np.ptp(list(map(len, units))) <= 1
    assert len(np.unique(np.concatenate(units))) == sum(map(len, units))
    # A full tree returns the response of its own rows, if X and y stayed together.
    fitted = forest.get_fitted_forest()
    by_tree = weald._core.predict_by_tree(fitted.model, fitted.make_query(X), fitted.context)
    for index, part in enumerate(rows):
        assert_allclose(by_tree[part, index, 0], Y[part], atol=1e-6)


def test_partitions_agree_on_levels_and_classes(client, tmp_path):
    frame = FRAME.sort_values("kind", ignore_index=True)
    frame = frame.assign(kind=frame.kind.mask(frame.index < 300), y=frame.kind.str.upper())
    frame.loc[ROW_COUNT - 1, "y"] = "rare"
    lazy = dd.from_pandas(frame, npartitions=4)
    lazy = dd.concat([lazy, lazy.partitions[:1].query("a > 99")], ignore_order=True)
    table = lazy.drop(columns="y").astype({"kind": "category"})
    forest = weald.dask.fit(weald.RandomForestClassifier(20, random_state=0), table, lazy.y)
    local = clone(forest).fit(frame.drop(columns="y"), frame.y)
    assert forest.get_fitted_forest().schema == local.get_fitted_forest().schema
    assert forest.classes_.tolist() == ["U", "V", "W", "rare"]
    assert forest.score(frame.drop(columns="y"), frame.y) > 0.99

    forest.save(tmp_path / "model")
    probabilities = weald.dask.predict(
        weald.load(tmp_path / "model"), table, method="predict_proba"
    )
    assert_array_equal(probabilities.compute(), forest.predict_proba(frame.drop(columns="y")))


def test_partitions_apply_categorical_features(client):
    codes = np.c_[X[:, 0], np.sort(CLUSTERS % 6)]
    y = 1.0 * (codes[:, 1] % 2)
    forest = weald.RandomForestRegressor(4, max_depth=1, categorical_features=[1], random_state=0)
    weald.dask.fit(forest, da.from_array(codes, (300, 2)), y)
    # One threshold on the codes could not separate the odd levels from the even ones.
    assert_allclose(forest.predict(codes), y)


def test_partitions_agree_on_the_scale_of_each_response(client, monkeypatch):
    y = np.c_[Y, X[:, 1], np.full(ROW_COUNT, 0.1)]
    scales = []
    split_into_batches = _partitions.split_into_batches

    def record_scales(options, batch_count):
        batches = split_into_batches(options, batch_count)
        scales.extend(batch["output_scales"] for batch in batches)
        return batches

    monkeypatch.setattr(_partitions, "split_into_batches", record_scales)
    fits = [
        weald.dask.fit(
            weald.DistributionalForest(8, random_state=0), da.from_array(X, 600), y * scale
        )
        for scale in (1, [2.0**900, 2.0**-900, 1])
    ]
    assert_allclose(scales[0][:2], y[:, :2].std(axis=0))
    assert scales[0] == scales[1]
    assert_array_equal(fits[0].apply(X), fits[1].apply(X))


def test_result_is_independent_of_the_table_type_and_chunks(client):
    forest = weald.RandomSurvivalForest(6, random_state=0)
    array = da.from_array(X, (400, 3))
    tables = [
        array,
        da.from_array(X, ((1, 0, 999, 200), (1, 2))),
        array.map_blocks(sparse.csr_array),
        array.astype(object),
        dd.from_array(X, 400),
        dd.from_array(X, 400).values,
    ]
    risks = [weald.dask.fit(forest, table, np.exp(Y), event=W).predict(X[:50]) for table in tables]
    assert_array_equal(risks, [risks[0]] * len(tables))


def test_fractions_of_the_rows_apply_to_one_partition(client):
    forest = weald.RandomForestRegressor(6, bootstrap=False, max_samples=0.5, min_samples_leaf=0.1)
    weald.dask.fit(forest, da.from_array(X, (200, 3)), Y)
    assert [len(rows) for rows in get_leaf_rows(forest)] == [100] * 6
    assert np.diff(forest.get_fitted_forest().model.get_tree_arrays(0)["leaf_starts"]).min() >= 20
    assert forest.get_fitted_forest().model.leaf_counts.min() >= 3


def test_columns_of_one_shuffled_frame_stay_together(client):
    lazy = dd.from_pandas(FRAME.assign(y=Y), npartitions=3).shuffle("a", ignore_index=True)
    forest = weald.dask.fit(weald.RandomForestRegressor(9, random_state=0), lazy[["a"]], lazy.y)
    assert forest.score(FRAME[["a"]], Y) > 0.8


@pytest.mark.parametrize(
    ("forest", "fit_params", "message"),
    [
        (weald.BoostedForest(), {}, "out-of-bag predictions"),
        (weald.ResidualForest(), {}, "out-of-bag predictions"),
        (weald.TunedForest(weald.RegressionForest()), {}, "out-of-bag predictions"),
        (weald.RandomForestRegressor(oob_score=True), {}, "oob_score cannot be used"),
        (weald.RegressionForest(3), {}, "at least the 4 partitions of X, got 3"),
        (weald.RegressionForest(), {"clusters": CLUSTERS % 5}, "5 clusters are too few"),
        (
            weald.RegressionForest(),
            {"sample_weight": np.arange(ROW_COUNT) - 1e9 * (Y[777] == Y)},
            "777",
        ),
        (weald.RegressionForest(), {"clusters": CLUSTERS[1:]}, "inconsistent numbers"),
    ],
)
def test_unsupported_fits_on_partitions_raise(client, forest, fit_params, message):
    with pytest.raises((TypeError, ValueError), match=message):
        weald.dask.fit(forest, da.from_array(X, (300, 3)), Y, **fit_params)


def test_ambiguous_frames_raise(client):
    forest = weald.RegressionForest(4)
    descending = FRAME[::-1]  # Dask sorts it by its index.
    with pytest.raises(ValueError, match="different indexes"):
        weald.dask.fit(forest, dd.from_pandas(descending, npartitions=2), descending.a)
    mixed = X.astype(object)
    mixed[-1, 1] = "text"
    with pytest.raises(ValueError, match=r"Column 1 of X .* numbers .* 'text'"):
        weald.dask.fit(forest, da.from_array(mixed, (600, 3)), Y)


def test_predictions_are_lazy_and_equal_the_forests_own(client):
    forest = weald.DistributionalForest(20, random_state=0).fit(FRAME, np.c_[Y, Y**2])
    frame = dd.from_pandas(FRAME, npartitions=3)
    expected = forest.predict(FRAME), forest.predict_distribution(FRAME).quantile([0.1, 0.9])
    with dask.config.set(scheduler=lambda *args, **kwargs: pytest.fail("It was computed.")):
        means = weald.dask.predict(forest, frame)
        quantiles = weald.dask.predict(forest, frame, quantiles=[0.1, 0.9])
    with pytest.raises(ValueError, match="same order"):
        weald.dask.predict(forest, frame[["b", "a", "c", "kind"]])
    forest.fit(X, Y)
    assert quantiles.numblocks == (3, 1, 1)
    assert_array_equal(means.compute(), expected[0])
    assert_array_equal(quantiles.compute(), expected[1])

    array = da.from_array(X, (500, 2))
    median = weald.dask.predict(forest, array, quantiles=0.5)
    assert median.shape == (ROW_COUNT,)
    assert_array_equal(median.compute(), forest.predict_distribution(X).quantile(0.5))
    with pytest.raises(TypeError, match="predict_proba is not available"):
        weald.dask.predict(forest, array, method="predict_proba")

    labels = weald.RandomForestClassifier(5).fit(X, np.c_[W, CLUSTERS % 3])
    probabilities = dask.compute(*weald.dask.predict(labels, array, method="predict_proba"))
    assert_array_equal(np.hstack(probabilities), np.hstack(labels.predict_proba(X)))


@pytest.mark.parametrize("on_partitions", [False, True], ids=["in memory", "partitions"])
def test_worker_failure_during_the_fit_gives_the_same_model(
    client, tmp_path, monkeypatch, on_partitions
):
    client.wait_for_workers(2)
    forest = weald.DistributionalForest(60, random_state=0)
    table = dd.from_pandas(FRAME, npartitions=6) if on_partitions else FRAME
    expected = save_to_bytes(weald.dask.fit(forest, table, Y), tmp_path)

    module, name = (
        (_partitions, "_train_partition") if on_partitions else (_tree_parallel, "train_batch")
    )
    train, marker_directory = getattr(module, name), tmp_path / "marker_directory"

    def train_or_block(*args):
        """Block the first worker that starts a second batch, while it holds data and a result."""
        worker = get_worker()
        worker.batch_counts = getattr(worker, "batch_counts", {})
        worker.batch_counts[marker_directory] = worker.batch_counts.get(marker_directory, 0) + 1
        if worker.batch_counts[marker_directory] == 2:
            with suppress(FileExistsError):  # The other worker came first.
                marker_directory.mkdir()
                (marker_directory / str(os.getpid())).touch()
                time.sleep(300)
        return train(*args)

    def kill_worker():
        while not (names := list(marker_directory.glob("*"))):
            if is_finished:
                pytest.fail("No worker blocked during the fit.")
            time.sleep(0.02)
        psutil.Process(int(names[0].name)).kill()

    monkeypatch.setattr(module, name, train_or_block)
    is_finished = False
    with ThreadPoolExecutor(1) as pool:
        killed = pool.submit(kill_worker)
        try:
            weald.dask.fit(forest, table, Y)
        finally:
            is_finished = True
        killed.result()
    assert save_to_bytes(forest, tmp_path) == expected


def test_output_scales_on_partitions_are_robust_to_an_outlier(client):
    outputs = np.c_[Y, 3 * X[:, 1]]
    outputs[7, 0] = 1e9
    forest = weald.DistributionalForest(40, random_state=0)
    weald.dask.fit(forest, da.from_array(X, chunks=(600, 3)), outputs, client)
    medians = forest.predict_distribution(X[:200]).quantile(0.5)
    assert np.median(np.abs(medians[:, 0] - 3 * X[:200, 0])) < 0.6


def test_threads_that_share_a_table_rank_it_once(monkeypatch):
    calls, data = [], weald.RegressionForest().read_data(X)
    # The pause lets every thread arrive before the first has finished.
    monkeypatch.setattr(weald._core, "TrainingSet", lambda *_: calls.append(time.sleep(0.05)))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(data.get_training_set, [None] * 4))
    assert len(calls) == 1


def test_automatic_sizes_follow_the_rows_of_one_partition(client):
    table = np.arange(60_000.0)[:, None] % 7
    forest = weald.RegressionForest(max_depth=1, random_state=0)
    weald.dask.fit(forest, da.from_array(table, chunks=30_000), table[:, 0], client)
    assert forest.n_estimators_ == 1650
