"""A forest in C or C++, with the interface of an estimator.

Times include the call through ctypes, a few microseconds.
"""

import ctypes
import functools
import os
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

import numpy as np

from bench import storage
from bench.task import Task

SHAP_ROWS = 64
SOURCE_DIRECTORY = Path(__file__).parent
BUILD_DIRECTORY = SOURCE_DIRECTORY.parents[1] / "build" / "bench-native"


@functools.cache
def build_shims() -> None:
    eigen = f"-DEigen3_ROOT={sysconfig.get_path('purelib')}"
    for arguments in (
        ["-S", SOURCE_DIRECTORY, "-B", BUILD_DIRECTORY, "-DCMAKE_BUILD_TYPE=Release", eigen],
        ["--build", BUILD_DIRECTORY, "--parallel", "2"],
    ):
        subprocess.run(["cmake", *arguments], check=True, stdout=subprocess.DEVNULL)


def _load_library(name: str) -> ctypes.CDLL:
    build_shims()
    library = ctypes.CDLL(BUILD_DIRECTORY / f"lib{name}.so")
    text, array, integer = ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int
    for function, arguments in (
        (library.fit_model, [text] + [array] * 5 + [integer] * 5),
        (library.predict_rows, [array] * 2 + [integer] * 4),
        (library.explain_rows, [array] * 2 + [integer] * 4),
        (library.save_model, [text, integer]),
        (library.load_model, [text, integer]),
    ):
        function.argtypes, function.restype, function.errcheck = arguments, text, _check_error
    return library


def _check_error(error: bytes | None, *_: Any) -> None:
    if error:
        raise RuntimeError(error.decode())


class NativeForest:
    def __init__(self, library: str, forest: str, n_estimators: int, n_jobs: int, **_: Any) -> None:
        self._library, self._forest = _load_library(library), forest
        self._tree_count, self._thread_count = n_estimators, n_jobs
        self._output_count = 2 if forest.endswith("classification") else 1
        self._library.free_model()

    def fit(self, X: np.ndarray, y: np.ndarray, **inputs: np.ndarray) -> None:
        """Take the arguments of the Python estimator, with the means that it would subtract."""
        w, z, event = map(inputs.get, ("treatment", "instrument", "event"))
        if "y_hat" in inputs and self._forest != "causal_distribution":
            y, w = y - inputs["y_hat"], w - inputs["treatment_hat"]
            z = None if z is None else z - inputs["instrument_hat"]
        if self._forest == "causal_survival":
            y, w, event = np.c_[w * y, w**2, w, event], None, None
        arrays = [a if a is None else np.ascontiguousarray(a, float) for a in (X, y, w, z, event)]
        pointers = [a if a is None else a.ctypes.data for a in arrays]
        sizes = *X.shape, y.size // len(y), self._tree_count, self._thread_count
        self._library.fit_model(self._forest.encode(), *pointers, *sizes)

    def predict(self, X: np.ndarray) -> np.ndarray:
        X, out = np.ascontiguousarray(X, float), np.empty((len(X), self._output_count))
        sizes = *X.shape, self._output_count, self._thread_count
        self._library.predict_rows(X.ctypes.data, out.ctypes.data, *sizes)
        return out

    def explain(self, task: Task) -> None:
        X = np.ascontiguousarray(task.X_test[:SHAP_ROWS], float)
        out = np.empty(X.size * self._output_count)
        sizes = *X.shape, out.size, self._thread_count
        self._library.explain_rows(X.ctypes.data, out.ctypes.data, *sizes)

    def save(self, path: Path) -> None:
        self._library.save_model(os.fsencode(path), self._thread_count)

    def load(self, _: Task) -> None:
        self._library.load_model(os.fsencode(storage.get_path()), self._thread_count)
