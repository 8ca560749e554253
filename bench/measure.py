"""Measure one implementation on one task, in a process of its own."""

import os
import pickle
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from bench.implementations import Implementation
from bench.runners import PythonRunner, RRunner, make_runner
from bench.task import Task

WARM_UP_ROWS = 200
# Without --repeats, a call is repeated until it reaches one of these limits.
MAX_REPEATS = 7
MAX_SECONDS = 1.0
MAX_FEATURE_SECONDS = 0.2
ONE_ROW_CALLS = 200
THREAD_VARIABLES = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"


class ImplementationError(RuntimeError):
    pass


@dataclass(frozen=True)
class Job:
    implementation: Implementation
    task: Task
    tree_count: int | None
    thread_count: int
    repeats: int | None = None
    one_row: bool = False
    interpreter: str = sys.executable


@cache
def list_python_packages(interpreter: str) -> dict[str, str]:
    script = "import importlib.metadata as m\nfor d in m.distributions(): print(d.name, d.version)"
    lines = subprocess.check_output([interpreter, "-c", script], text=True).splitlines()
    return dict(line.replace("_", "-").split() for line in lines)


def measure_job(job: Job) -> tuple[dict[str, float], Any]:
    """Return the job's measurements (seconds and bytes) and its prediction for the test rows."""
    return call_in_subprocess(partial(_measure_in_process, job), job.interpreter, job.thread_count)


def call_in_subprocess[Result](
    function: Callable[[], Result], interpreter: str, thread_count: int
) -> Result:
    """Call a picklable function in a new process, whose libraries use `thread_count` threads."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "job.pickle")
        _write_pickle(function, path)
        limits = dict.fromkeys(THREAD_VARIABLES, str(thread_count))
        worker = subprocess.run(
            [interpreter, "-m", "bench.measure", path],
            cwd=Path(__file__).parents[1],
            env=os.environ | limits,
            capture_output=True,
            text=True,
        )
        if worker.returncode != 0:
            print(worker.stderr, file=sys.stderr)
            errors = re.findall(r"^[\w.]+(?:Error|Exception)\b.*", worker.stderr, re.MULTILINE)
            raise ImplementationError(errors[-1] if errors else f"exit status {worker.returncode}")
        return _read_pickle(path)


def _measure_in_process(job: Job) -> tuple[dict[str, float], Any]:
    with closing(make_runner(job.implementation, job.tree_count, job.thread_count)) as runner:
        # Loads the lazily imported parts of a library and starts its threads.
        runner.load(job.task.head(WARM_UP_ROWS))
        runner.reset()
        runner.fit()
        runner.predict()
        for name in job.implementation.features:
            with suppress(Exception):  # The warm-up may have too few rows for it.
                runner.run_feature(name)

        runner.load(job.task)
        runner.reset()
        resident = read_memory(runner.pid, "VmRSS")
        first_fit, first_predict = time_call(runner.fit), time_call(runner.predict)
        # Read before repeating or saving, which can only raise the peak.
        peak = read_memory(runner.pid, "VmHWM")
        prediction = runner.get_prediction()

        results = {"peak_bytes": peak, "added_bytes": peak - resident}
        results["fit"], results["fit_cpu"] = _time_best_run(
            runner.fit, first_fit, job.repeats, runner.reset
        )
        results["predict"], results["predict_cpu"] = _time_best_run(
            runner.predict, first_predict, job.repeats
        )
        for name in job.implementation.features:
            call = partial(runner.run_feature, name)
            first = time_call(call)
            results[f"first {name}"] = first[0]
            results[f"best {name}"] = _time_best_run(
                call, first, None, time_limit=MAX_FEATURE_SECONDS
            )[0]
        if job.one_row:
            results["one_row"] = _time_one_row(runner, job.task)
        results["model_bytes"] = runner.measure_model_bytes()
    return results, prediction


def _time_one_row(runner: PythonRunner | RRunner, task: Task) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + MAX_SECONDS
    # A new row each time, because a repeated one would find its paths in the cache.
    for row in range(min(ONE_ROW_CALLS, len(task.target))):
        runner.load_query(task.X_test[row : row + 1])
        times.append(time_call(runner.predict)[0])
        if time.perf_counter() > deadline:
            break
    return statistics.median(times)


def time_call(call: Callable[[], float]) -> tuple[float, float]:
    start = time.perf_counter()
    cpu_seconds = call()
    return time.perf_counter() - start, cpu_seconds


def _time_best_run(
    call: Callable[[], float],
    first: tuple[float, float],
    repeats: int | None,
    prepare: Callable[[], None] = lambda: None,
    time_limit: float = MAX_SECONDS,
) -> tuple[float, float]:
    runs = [first]
    while len(runs) < (repeats or MAX_REPEATS):
        if repeats is None and sum(wall for wall, _ in runs) > time_limit:
            break
        prepare()
        runs.append(time_call(call))
    return min(runs)


def read_memory(pid: int, field: str) -> int:
    # Not getrusage, whose peak a child inherits from its parent.
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", status)[0])


def _write_pickle(value: Any, path: Path) -> None:
    with path.open("wb") as file:
        # Protocol 5 reads arrays in place, so loading them leaves no false peak.
        pickle.dump(value, file, protocol=5)


def _read_pickle(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


if __name__ == "__main__":
    job_path = Path(sys.argv[1])
    _write_pickle(_read_pickle(job_path)(), job_path)
