"""YDF's sparse oblique forest behind the methods that the harness calls."""

from typing import Any

import numpy as np
import ydf


class ObliqueForest:
    """Full trees, with about as many candidates in each node as weald has."""

    def __init__(self, task: str, **settings: Any) -> None:
        ydf.verbose(0)
        self._task, self._settings = ydf.Task[task], settings

    def fit(self, X: np.ndarray, y: np.ndarray) -> None:
        learner = ydf.RandomForestLearner(
            label="y",
            task=self._task,
            split_axis="SPARSE_OBLIQUE",
            sparse_oblique_normalization="STANDARD_DEVIATION",
            sparse_oblique_num_projections_exponent=1.0,
            sparse_oblique_max_num_projections=16,
            max_depth=-1,
            min_examples=1,
            compute_oob_performances=False,
            **self._settings,
        )
        self._model = learner.train({"x": X, "y": y})

    def predict(self, X: np.ndarray) -> np.ndarray:
        threads = self._settings["num_threads"]
        if self._task == ydf.Task.REGRESSION:
            return self._model.predict({"x": X}, num_threads=threads)
        return self._model.predict_class({"x": X}, num_threads=threads).astype(int)
