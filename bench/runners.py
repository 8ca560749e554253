"""One interface over Python and R implementations. The timed calls return their CPU seconds."""

import gc
import os
import pickle
import time
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from bench import storage
from bench.implementations import Implementation, PythonImplementation, RImplementation
from bench.metrics import LEVELS
from bench.r import RSession
from bench.task import Task


class PythonRunner:
    def __init__(
        self, implementation: PythonImplementation, tree_count: int | None, thread_count: int
    ) -> None:
        self.pid = os.getpid()
        self._implementation = implementation
        settings = zip(implementation.setting_names, (tree_count, thread_count, 0), strict=True)
        self._params = {name: value for name, value in settings if name and value is not None}

    def load(self, task: Task) -> None:
        self._task, self._query = task, task.X_test

    def load_query(self, X: Any) -> None:
        self._query = X

    def reset(self) -> None:
        implementation = self._implementation
        self._model = resolve_name(implementation.estimator)(**self._params | implementation.params)
        if implementation.wrapper:
            self._model = resolve_name(implementation.wrapper)(self._model)
        gc.collect()

    def fit(self) -> float:
        return self._time_call(self._implementation.fit, self._task)

    def predict(self) -> float:
        return self._time_call(self._implementation.predict, self._query)

    def run_feature(self, name: str) -> float:
        return self._time_call(self._implementation.features[name], self._task)

    def _time_call(self, call: Callable[[Any, Any], Any], argument: Any) -> float:
        start = time.process_time()
        self._result = call(self._model, argument)
        return time.process_time() - start

    def get_prediction(self) -> Any:
        return self._result

    def measure_model_bytes(self) -> int:
        if not hasattr(self._model, "save"):
            return len(pickle.dumps(self._model))
        self._model.save(storage.get_path())
        return storage.get_path().stat().st_size

    def close(self) -> None:
        self._model = None


class RRunner:
    def __init__(self, implementation: RImplementation, tree_count: int, thread_count: int) -> None:
        self._implementation = implementation
        self._r = RSession(implementation.package)
        self._r.set(trees=tree_count, threads=thread_count, levels=LEVELS)
        self.pid = self._r.pid

    def load(self, task: Task) -> None:
        self._r.set(X=task.X, y=task.y, X_test=task.X_test, **task.fit_params)
        self._r.run(self._implementation.setup)

    def load_query(self, X: Any) -> None:
        self._r.set(X_test=X)
        self._r.run(self._implementation.setup)

    def reset(self) -> None:
        self._r.run("model <- NULL; gc()")

    def fit(self) -> float:
        return self._r.run(f"model <- {self._implementation.fit}")

    def predict(self) -> float:
        return self._r.run(f"p <- {self._implementation.predict}")

    def run_feature(self, name: str) -> float:
        return self._r.run(self._implementation.features[name])

    def get_prediction(self) -> Any:
        outputs = tuple(map(self._r.get, self._implementation.outputs))
        return outputs if len(outputs) > 1 else outputs[0]

    def measure_model_bytes(self) -> int:
        return int(self._r.get("length(serialize(model, NULL, xdr = FALSE))").item())

    def close(self) -> None:
        self._r.close()


def make_runner(
    implementation: Implementation, tree_count: int | None, thread_count: int
) -> PythonRunner | RRunner:
    runner_class = RRunner if isinstance(implementation, RImplementation) else PythonRunner
    return runner_class(implementation, tree_count, thread_count)
