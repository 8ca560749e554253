"""A conditional distribution from one LightGBM model for each quantile."""

from typing import Any

import numpy as np
from lightgbm import LGBMRegressor

from bench.metrics import LEVELS


class QuantileModels:
    def __init__(self, **params: Any) -> None:
        self._models = [
            LGBMRegressor(objective="quantile", alpha=level, verbose=-1, **params)
            for level in LEVELS
        ]

    def fit(self, X: Any, y: np.ndarray) -> None:
        for model in self._models:
            model.fit(X, y)

    def predict(self, X: Any) -> np.ndarray:
        # Separate models can cross, and sorting never raises the loss.
        return np.sort(np.column_stack([model.predict(X) for model in self._models]))
