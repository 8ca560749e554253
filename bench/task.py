"""The data of one benchmark case."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Task:
    X: Any
    y: np.ndarray
    X_test: Any
    # What predictions are scored against: the test responses, or a simulation's truth.
    target: np.ndarray
    # One value per training row, under the name that weald's fit gives it.
    fit_params: dict[str, np.ndarray] = field(default_factory=dict)

    def head(self, rows: int) -> Self:
        return replace(
            self,
            X=self.X[:rows],
            y=self.y[:rows],
            X_test=self.X_test[:rows],
            target=self.target[:rows],
            fit_params={name: values[:rows] for name, values in self.fit_params.items()},
        )

    def to_numeric(self) -> Self:
        """Convert data frames to arrays, with categories as integer codes, for the peers."""
        return replace(self, X=_to_matrix(self.X), X_test=_to_matrix(self.X_test))


def _to_matrix(X: Any) -> Any:
    if not hasattr(X, "columns"):
        return X
    codes = {c: X[c].cat.codes.where(X[c].notna()) for c in X.select_dtypes("category")}
    return np.ascontiguousarray(X.assign(**codes), dtype=float)
