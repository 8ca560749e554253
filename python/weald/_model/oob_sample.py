"""A bounded number of out-of-bag rows, for settings that a fit selects by their mean loss."""

import numpy as np

from weald import _core
from weald._data.table import take_rows
from weald._data.training_data import TrainingData
from weald._utils.batching import sample_rows


def sample_oob_rows(data: TrainingData, max_rows: int) -> tuple[np.ndarray, _core.Query]:
    """Return at most `max_rows` training rows of positive weight, and their out-of-bag query."""
    rows = np.flatnonzero(data.kept_mask)
    rows = rows[sample_rows(len(rows), max_rows)]
    return rows, _make_oob_query(data, rows)


def draw_weighted_oob_sample(
    data: TrainingData, weights: np.ndarray, max_rows: int
) -> tuple[np.ndarray, _core.Query, np.ndarray]:
    """Return at most `max_rows` rows, their query, and weights that represent all `weights`.

    A uniform sample can miss a rare class that has half of the weight.
    """
    rows = np.flatnonzero(weights)
    weights = weights / weights.max()
    if len(rows) > max_rows:
        if np.ptp(weights[data.kept_mask]) == 0:
            return *sample_oob_rows(data, max_rows), np.ones(max_rows)
        rows, weights = draw_priority_sample(weights, max_rows)
        return rows, _make_oob_query(data, rows), weights
    return rows, _make_oob_query(data, rows), weights[rows]


def draw_priority_sample(weights: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `size` ascending indices of more `weights`, and their weights in the sample.

    Priority sampling (Duffield, Lund and Thorup 2007) prefers heavy rows and is unbiased.
    """
    priorities = weights / (1 - np.random.default_rng(0).random(len(weights)))
    order = np.argpartition(-priorities, size)
    indices = np.sort(order[:size])
    threshold = priorities.item(order.item(size))
    return indices, weights.take(indices).clip(min=threshold)


def _make_oob_query(data: TrainingData, rows: np.ndarray) -> _core.Query:
    columns = data.make_query().columns
    if len(rows) < data.row_count:
        columns = take_rows(columns, rows)
    return _core.Query(columns, True, rows)


def compute_mean_loss(losses: np.ndarray, rows: np.ndarray, data: TrainingData) -> np.ndarray:
    """Average rows × candidates of losses by the sample weights, over the rows with no NaN."""
    is_scored = ~np.isnan(losses).any(axis=1)
    if not is_scored.any():
        return np.full(losses.shape[1], np.nan)
    losses, rows = losses[is_scored], rows[is_scored]
    weights = data.relative_weights[rows]
    return np.average(losses, 0, weights)
