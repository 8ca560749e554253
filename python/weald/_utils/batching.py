"""Batches of rows, which bound the size of temporary arrays."""

from collections.abc import Iterator

import numpy as np


def iter_slices(count: int, step: int) -> Iterator[slice]:
    """Split `count` items into slices of `max(1, step)` items."""
    step = max(1, step)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def select_evenly(count: int, max_count: int) -> np.ndarray:
    """Return at most `max_count` ascending indices below `count`, evenly spaced."""
    size = min(count, max_count)
    return np.arange(size) * count // size


def sample_rows(row_count: int, max_count: int | None) -> np.ndarray:
    """Return the indices of all rows, or of a fixed random sample of them, ascending."""
    if max_count is None or row_count <= max_count:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(0).choice(row_count, max_count, replace=False))
