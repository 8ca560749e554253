"""Checks of input sizes. `_core` defines the limits that C and C++ share."""

import numpy as np

# Sums of differences and divisions by propensities must stay below the largest float.
MAX_MAGNITUDE = 1e280


def check_limit(count: int, limit: int, name: str, unit: str) -> None:
    """Raise if the argument `name` has more than `limit` of `unit`."""
    if count > limit:
        raise ValueError(f"{name} has {count:,} {unit}, but weald takes at most {limit:,}.")


def check_magnitude(values: np.ndarray, name: str) -> None:
    """Raise if `values` are so large that a fit on their residuals could overflow."""
    if (magnitude := np.abs(values).max()) > MAX_MAGNITUDE:
        raise ValueError(
            f"{name} holds a value of size {magnitude:.3g}, but this forest works on residuals, "
            f"which may overflow beyond {MAX_MAGNITUDE:g}. Divide {name} by a power of ten."
        )
