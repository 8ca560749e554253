"""The bounded sample of rows on which rules are searched."""

import numpy as np

from weald import _core
from weald._data.table import Columns, take_rows
from weald._model.fitted_forest import FittedForest
from weald._model.oob_sample import draw_priority_sample
from weald._utils.batching import iter_slices
from weald.rule_lists.targets import ClassTarget, Target

_MAX_ROWS = 12_000
_SCREENING_TREES = 10
_BLOCK_CELLS = 2**22


def sample_rows(
    fitted: FittedForest, columns: Columns, target: Target, mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a bounded number of the rows in `mask`, and weights that represent them all."""
    rows = np.flatnonzero(mask)
    weights = priorities = target.weights[rows]
    if len(rows) <= _MAX_ROWS:
        return rows, weights
    if isinstance(target, ClassTarget):
        priorities = weights * np.sqrt(_compute_rarity(fitted, columns, target, rows))
    indices, adjusted = draw_priority_sample(priorities, _MAX_ROWS)
    return rows[indices], weights[indices] * adjusted / priorities[indices]


def _compute_rarity(
    fitted: FittedForest, columns: Columns, target: ClassTarget, rows: np.ndarray
) -> np.ndarray:
    """Return the inverse frequency of each row's class, plus its mean under a few trees.

    A rule for a rare class needs the rows of that class, and the other rows of its region too.
    """
    model = fitted.model
    inverse_frequencies = [
        len(codes) / np.bincount(codes)[codes] for codes in target.values[rows].T
    ]
    rarity = np.sum(inverse_frequencies, axis=0)
    counts = np.bincount(model.targets.astype(np.intp).ravel(), minlength=model.output_count)
    trees = np.arange(min(model.tree_count, _SCREENING_TREES), dtype=np.uint32)
    for block in iter_slices(len(rows), _BLOCK_CELLS // model.output_count):
        predicted = fitted.predict_matrix(_core.Query(take_rows(columns, rows[block]), trees=trees))
        rarity[block] += np.nansum(predicted * (model.row_count / counts.clip(min=1)), axis=1)
    return rarity
