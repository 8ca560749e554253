"""One location model for all fits of a distributional forest, as no tuned setting changes it."""

from dataclasses import dataclass
from typing import override

import numpy as np

from weald import _core
from weald._data.training_data import TrainingData
from weald._model.backend import Options, TrainingBackend


@dataclass(frozen=True)
class CenteringBackend(TrainingBackend):
    """Grows the trees on `backend`, and centres them on a location that is already fitted."""

    backend: TrainingBackend
    #: None if no output is both continuous and predictable.
    location: _core.Model | None

    @override
    def fit_model(
        self,
        forest_type: str,
        data: TrainingData,
        options: Options,
        context: _core.Context,
        **inputs: np.ndarray,
    ) -> _core.Model:
        plain_options = options | {"centering": False}
        model = self.backend.fit_model(forest_type, data, plain_options, context, **inputs)
        if self.location is None or not options["centering"]:
            return model
        return _core.center_distribution(model, self.location, context)


def compute_residuals(
    location: _core.Model, y: np.ndarray, shrunk_y: np.ndarray, kept_mask: np.ndarray
) -> np.ndarray:
    """Return `shrunk_y` minus the out-of-bag locations, which are clipped to its range."""
    intercepts = np.median((y - location.targets)[kept_mask], axis=0)
    kept = shrunk_y[kept_mask]
    return shrunk_y - np.clip(location.targets + intercepts, kept.min(axis=0), kept.max(axis=0))
