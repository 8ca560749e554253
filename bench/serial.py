"""How much of a large fit leaves one of two threads idle, and what the second thread gains.

A child process fits, while this one counts the child's runnable threads every few milliseconds.
"""

import argparse
import multiprocessing
import os
import time
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

import weald
from bench import data
from bench.case import Source
from bench.report import format_table
from bench.task import Task

SAMPLING_INTERVAL = 0.002
FORESTS = {
    "classifier": weald.RandomForestClassifier(),
    "regressor": weald.RandomForestRegressor(max_features="sqrt"),
    "distributional": weald.DistributionalForest(),
}


def count_runnable_threads(pid: int) -> int:
    count = 0
    for thread in os.listdir(f"/proc/{pid}/task"):
        with suppress(OSError):  # The thread has just exited.
            status = Path(f"/proc/{pid}/task/{thread}/stat").read_bytes()
            count += status.rpartition(b")")[2].startswith(b" R")
    return count


def sample_threads(forest: Any, task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Fit, and return the length of each interval with the threads that were busy at its end."""
    context = multiprocessing.get_context("fork")
    fitted, sampled = context.Event(), context.Event()

    def fit_and_wait() -> None:
        try:
            forest.fit(task.X, task.y)
        finally:
            fitted.set()
            sampled.wait()

    child = context.Process(target=fit_and_wait)
    child.start()
    times, busy = [time.perf_counter()], []
    while not fitted.wait(SAMPLING_INTERVAL) and child.is_alive():
        busy.append(count_runnable_threads(child.pid))
        times.append(time.perf_counter())
    sampled.set()
    child.join()
    if child.exitcode != 0:
        raise RuntimeError(f"the fit failed with exit code {child.exitcode}")
    return np.diff(times), np.array(busy)


def time_fit(forest: Any, task: Task) -> float:
    start = time.perf_counter()
    fitted = clone(forest).fit(task.X, task.y)
    seconds = time.perf_counter() - start
    del fitted  # Deallocation is not timed.
    return seconds


def find_serial_phases(lengths: np.ndarray, busy: np.ndarray) -> list[tuple[float, float]]:
    """Return the length and the start of each period with fewer than two busy threads."""
    starts = np.cumsum(lengths) - lengths
    runs = (list(run) for serial, run in groupby(range(len(busy)), lambda i: busy[i] < 2) if serial)
    return sorted(((lengths[run].sum(), starts[run[0]]) for run in runs), reverse=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.serial", description=__doc__)
    parser.add_argument("--forests", nargs="+", choices=list(FORESTS), default=list(FORESTS))
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--no-speedup", action="store_true", help="only sample the serial phases")
    options = parser.parse_args()
    regression = data.make_regression(options.rows, 20, Source(), test_rows=1)
    lines = []
    for name in options.forests:
        task = data.discretize_response(regression) if name == "classifier" else regression
        forest = FORESTS[name].set_params(n_estimators=options.trees, random_state=0)
        lengths, busy = sample_threads(forest.set_params(n_jobs=2), task)
        total, phases = lengths.sum(), find_serial_phases(lengths, busy)
        line = {
            "forest": name,
            "two threads, s": f"{total:.2f}",
            "serial fraction": f"{lengths[busy < 2].sum() / total:.1%}",
            "longest serial phases": ", ".join(
                f"{length / total:.1%} at {start:.2f} s" for length, start in phases[:4]
            ),
        }
        if not options.no_speedup:
            # Without sampling, which would slow two threads down but not one.
            one, two = (time_fit(forest.set_params(n_jobs=n), task) for n in (1, 2))
            line["speedup"] = f"{one / two:.2f}"
        lines.append(line)
    print(f"{options.rows:,} × 20, {options.trees} trees.", format_table(lines), sep="\n\n")


if __name__ == "__main__":
    main()
