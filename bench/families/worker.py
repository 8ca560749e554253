"""Run one implementation on many tasks, so that its library is loaded only once."""

from contextlib import closing
from dataclasses import replace
from typing import Any

from bench.implementations import Implementation
from bench.measure import WARM_UP_ROWS, time_call
from bench.runners import PythonRunner, RRunner, make_runner
from bench.task import Task

#: Each split's seconds and prediction, and the first split's model size; or an error message.
type Runs = list[dict[str, Any]] | str


def run_tasks(
    implementation: Implementation, tasks: dict[str, list[Task]], tree_count: int, thread_count: int
) -> dict[str, Runs]:
    results: dict[str, Runs] = {}
    with closing(make_runner(implementation, tree_count, thread_count)) as runner:
        for name, splits in tasks.items():
            try:
                if not results:
                    # fit_params describe the columns here, so they stay whole.
                    head = splits[0].head(WARM_UP_ROWS)
                    _run_task(runner, replace(head, fit_params=splits[0].fit_params))
                first = _run_task(runner, splits[0]) | {"model_bytes": runner.measure_model_bytes()}
                results[name] = [first, *(_run_task(runner, task) for task in splits[1:])]
            except Exception as error:  # A failure must not discard the other tables' results.
                results[name] = f"{type(error).__name__}: {error}"
    return results


def _run_task(runner: PythonRunner | RRunner, task: Task) -> dict[str, Any]:
    runner.load(task)
    runner.reset()
    fit, fit_cpu = time_call(runner.fit)
    predict, _ = time_call(runner.predict)
    return {"fit": fit, "fit_cpu": fit_cpu, "predict": predict, "output": runner.get_prediction()}
