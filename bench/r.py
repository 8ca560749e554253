"""Call R from Python, with arrays in and arrays out.

One session serves many calls, so a simulation starts R only once::

    with RSession("grf") as r:
        r.set(X=X, y=y, X_test=X_test)
        r.run("p <- predict(regression_forest(X, y), X_test, estimate.variance = TRUE)")
        mean, variance = r.get("p$predictions"), r.get("p$variance.estimates")
"""

import functools
import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np


class RError(RuntimeError):
    pass


class RSession:
    def __init__(self, *packages: str) -> None:
        self._directory = tempfile.TemporaryDirectory()
        self._file = Path(self._directory.name, "array")
        self._process = subprocess.Popen(
            ["Rscript", Path(__file__).with_name("session.R"), self._file],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.pid = self._process.pid
        for package in packages:
            self.run(f"suppressMessages(library({package}))")

    def run(self, code: str) -> float:
        """Run R code, and return the CPU seconds that it took."""
        # A JSON string is also an R string, and fits one line.
        print(json.dumps(code), file=self._process.stdin, flush=True)
        status, _, detail = self._process.stdout.readline().strip().partition(" ")
        if status != "ok":
            raise RError(detail or "R exited")
        return float(detail)

    def set(self, **arrays: Any) -> None:
        """Define R variables: vectors from scalars and 1-D arrays, otherwise arrays."""
        for name, values in arrays.items():
            values = np.asarray(values, dtype=float)
            values.ravel(order="F").tofile(self._file)
            self.run(f"{name} <- .receive(c({', '.join(map(str, values.shape))}))")

    def get(self, expression: str) -> np.ndarray:
        """Evaluate a numeric vector, matrix, array or data frame."""
        self.run(f".send({expression})")
        message = np.fromfile(self._file)
        shape, values = np.split(message[1:], [int(message[0])])
        return values.reshape(shape.astype(int), order="F")

    def close(self) -> None:
        self._process.communicate()
        self._directory.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@functools.cache
def list_r_packages() -> dict[str, str]:
    """Return the version of each package of the Rscript on PATH, if there is one."""
    if shutil.which("Rscript") is None:
        return {}
    code = "p <- installed.packages(); cat(rbind(p[, 'Package'], p[, 'Version']))"
    words = subprocess.check_output(["Rscript", "-e", code], text=True).split()
    return dict(zip(words[::2], words[1::2], strict=True))
