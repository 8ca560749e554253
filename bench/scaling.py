"""Time and peak memory at a base size, and at ten times its rows, columns, and so on."""

import multiprocessing
import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import weald
from bench import data
from bench.measure import read_memory
from bench.report import format_table

BASE_SIZES = {"rows": 5000, "columns": 10, "classes": 5, "outputs": 2, "levels": 20}
TREES = 200
QUERY_ROWS = 1000


def make_data(rows: int, columns: int, classes: int, outputs: int, levels: int) -> tuple[Any, ...]:
    rng = np.random.default_rng(0)
    X = rng.random((rows, columns))
    y = np.column_stack(
        [data.draw_friedman(np.roll(X, k % 5, axis=1), rng) for k in range(outputs)]
    )
    table = pd.DataFrame(X).add_prefix("x")
    table["x3"] = pd.Categorical(rng.permutation(levels)[(X[:, 3] * levels).astype(int)])
    return table, y, pd.qcut(y[:, 0], classes, labels=False)


def make_stages(is_classifier: bool, **sizes: int) -> dict[str, Callable[[], Any]]:
    X, y, labels = make_data(**sizes)
    rows = X[:QUERY_ROWS]
    make = weald.ProbabilityForest if is_classifier else weald.DistributionalForest
    fit = partial(make(TREES, random_state=0).fit, X, labels if is_classifier else y)
    forest = fit()
    if is_classifier:
        return {
            "fit": fit,
            "predict": lambda: forest.predict_proba(rows),
            "intervals": lambda: weald.confidence_interval(forest, rows),
            "importance": lambda: weald.sobol_mda(forest, X, labels),
        }
    return {
        "fit": fit,
        "predict": lambda: forest.predict_distribution(rows).quantile([0.1, 0.5, 0.9]),
        "intervals": lambda: weald.confidence_interval(forest, rows, lambda d: d.quantile(0.5)),
        "importance": lambda: weald.mmd_importance(forest, X, y),
    }


def measure_cost(call: Callable[[], Any]) -> tuple[float, float]:
    """Return the CPU seconds and the added megabytes of a call. A fork resets the peak."""

    def run_child() -> None:
        resident, start = read_memory(os.getpid(), "VmRSS"), time.process_time()
        call()
        seconds = time.process_time() - start
        results.put((seconds, (read_memory(os.getpid(), "VmHWM") - resident) / 1e6))

    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=run_child)
    child.start()
    child.join()
    return results.get(timeout=1)


def main() -> None:
    lines = []
    for is_classifier in False, True:
        names = ["classes"] if is_classifier else ["rows", "columns", "outputs", "levels"]
        for name in [None, *names]:
            sizes = BASE_SIZES | ({name: 10 * BASE_SIZES[name]} if name else {})
            stages = make_stages(is_classifier, **sizes)
            costs = {stage: measure_cost(call) for stage, call in stages.items()}
            label = f"{sizes[name]:,} {name}" if name else "usual"
            lines.append(
                {"Forest": "probability" if is_classifier else "distributional", "Size": label}
                | {stage: f"{s:.2f} s, {mb:.0f} MB" for stage, (s, mb) in costs.items()}
            )
    print(format_table(lines))


if __name__ == "__main__":
    main()
