"""Where the trees of a fit are grown."""

from typing import Any

import numpy as np

from weald import _core
from weald._data.training_data import TrainingData

#: The core's options by name. `_core.get_default_options` lists those of a forest type.
type Options = dict[str, Any]


class TrainingBackend:
    """Fits each model that an estimator needs: in this process, unless a subclass overrides it."""

    def fit_model(
        self,
        forest_type: str,
        data: TrainingData,
        options: Options,
        context: _core.Context,
        **inputs: np.ndarray,
    ) -> _core.Model:
        """Fit one of `_core.FOREST_TYPES`. Each input has an entry or a row for each row."""
        return _core.fit(forest_type, data.get_training_set(context), options, inputs, context)


LOCAL_BACKEND = TrainingBackend()
