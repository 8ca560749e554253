"""Measure weald.dask on a local cluster of worker processes, and print Markdown tables."""

import argparse
import pickle
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import psutil
from distributed import Client, wait
from sklearn.base import clone

import weald
from bench import data
from bench.case import Source
from bench.implementations import predict_proba, predict_quantiles, predict_values
from bench.metrics import score_brier, score_crps, score_rmse
from bench.report import format_table
from bench.suites.distribution import make_shift_task, make_table_loader
from bench.task import Task

PARTITIONS = (2, 8, 32)
DISTRIBUTION = weald.DistributionalForest(192), predict_quantiles, score_crps
ACCURACY_CASES = {
    "shift": (partial(make_shift_task, 32_000, test_rows=4000), *DISTRIBUTION),
    "CPS1988": (make_table_loader("CPS1988"), *DISTRIBUTION),
    "diamonds": (make_table_loader("diamonds"), *DISTRIBUTION),
    "Friedman": (
        partial(data.make_regression, 32_000, 10),
        weald.RandomForestRegressor(96),
        predict_values,
        score_rmse,
    ),
    "Friedman, 2 classes": (
        lambda source: data.discretize_response(data.make_regression(32_000, 10, source)),
        weald.RandomForestClassifier(96),
        predict_proba,
        score_brier,
    ),
}


def partition_rows(X: Any, count: int) -> Any:
    if isinstance(X, np.ndarray):
        return da.from_array(X, (-(-len(X) // count), -1))
    return dd.from_pandas(X.reset_index(drop=True), npartitions=count)


def measure_accuracy(client: Client) -> Iterator[list[str]]:
    """Compare the test loss on partitions of rows sorted by y with that of one machine."""
    yield ["Data", "Rows", "Forest", "One machine", *(f"{n} partitions" for n in PARTITIONS)]
    for name, (make_task, forest, predict, metric) in ACCURACY_CASES.items():
        task, forest = make_task(Source()), clone(forest).set_params(random_state=0)
        order = np.argsort(task.y)
        X, y = task.X.take(order, axis=0), task.y[order]
        [(loss, local_loss)] = metric(task.target, predict(forest.fit(X, y), task.X_test)).items()
        row = [name, f"{len(y):,}", f"`{type(forest).__name__}`", f"{loss} {local_loss:.3f}"]
        for count in PARTITIONS:
            weald.dask.fit(forest, partition_rows(X, count), y, client)
            partitioned_loss = metric(task.target, predict(forest, task.X_test))[loss]
            row.append(f"{partitioned_loss / local_loss - 1:+.1%}")
        yield row


def make_cluster_fits(client: Client, forest: Any, task: Task) -> dict[str, Callable[[], Any]]:
    """Return both fits. The Dask array starts out on the workers, as if they had read it."""
    persisted = client.persist(partition_rows(task.X, 8))
    wait(persisted)
    fit = partial(weald.dask.fit, forest, y=task.y, client=client)
    return {"X in memory": partial(fit, task.X), "8 partitions": partial(fit, persisted)}


def measure_traffic(client: Client) -> Iterator[list[str]]:
    """Count the bytes over the loopback interface, which nothing else should be using."""
    task = make_shift_task(100_000, Source(), columns=20)
    forest = weald.DistributionalForest(48, random_state=0)
    yield ["Fit", "X", "Model", "Bytes moved"]
    for name, fit in make_cluster_fits(client, forest, task).items():
        before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
        fit()
        sent_bytes = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before
        sizes = task.X.nbytes, len(pickle.dumps(forest)), sent_bytes
        yield [name, *(f"{size / 1e6:.1f} MB" for size in sizes)]


def measure_overhead(client: Client) -> Iterator[list[str]]:
    """Time the best of three fits, against one process with a thread for each worker."""
    yield ["Rows", "Trees", "One process", "X in memory", "8 partitions"]
    for rows, trees in (10_000, 2000), (100_000, 500):
        task = make_shift_task(rows, Source(), columns=20)
        forest = weald.DistributionalForest(trees, random_state=0)
        local = clone(forest).set_params(n_jobs=len(client.nthreads()))
        fits = partial(local.fit, task.X, task.y), *make_cluster_fits(client, forest, task).values()
        times = [min(time_call(fit) for _ in range(3)) for fit in fits]
        yield [f"{rows:,}", f"{trees:,}", *(f"{t:.2f} s ({t / times[0]:.2f}×)" for t in times)]


def time_call(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def main() -> None:
    tables = {
        "accuracy": measure_accuracy,
        "traffic": measure_traffic,
        "overhead": measure_overhead,
    }
    parser = argparse.ArgumentParser(prog="python -m bench.cluster", description=__doc__)
    parser.add_argument("tables", nargs="+", choices=tables)
    parser.add_argument("--workers", type=int, default=2, metavar="N", help="default: 2")
    options = parser.parse_args()
    with Client(
        n_workers=options.workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as client:
        for name in options.tables:
            header, *rows = tables[name](client)
            text = format_table([dict(zip(header, row, strict=True)) for row in rows])
            print(f"## {name}", text, sep="\n\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main()
