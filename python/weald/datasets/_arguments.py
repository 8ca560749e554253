"""The arguments that all simulations share: a shape and a seed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from weald._utils.constraints import IntRange

Array = NDArray[Any]
Seed = int | np.random.Generator | None


def validate_shape(n_samples: int, n_features: int, *, min_features: int) -> tuple[int, int]:
    """Return the shape of X, or raise if it is too small."""
    IntRange(1).check("n_samples", n_samples)
    IntRange(min_features).check("n_features", n_features)
    return n_samples, n_features
