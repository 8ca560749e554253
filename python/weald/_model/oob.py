"""Out-of-bag losses: the rows that are scored, their weights, and the score."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from weald import _core
from weald._data.validation import check_sample_weight
from weald._model.capabilities import Capability
from weald._model.classes import get_class_codes, predict_class_codes
from weald._utils.scaling import compute_scale


def get_loss_weights(model: _core.Model, sample_weight: Any) -> np.ndarray:
    """Return each training row's weight in an out-of-bag loss; the largest is 1."""
    weights = check_sample_weight(sample_weight, model.row_count)
    if weights is None:
        weights = model.row_weights if len(model.row_weights) else np.ones(model.row_count)
    weights = weights * model.kept_mask
    if not weights[model.oob_mask].any():
        raise ValueError(
            f"No training row is ever out of bag in the {model.tree_count:,} trees. "
            "Set bootstrap=True, or max_samples."
        )
    if (name := find_unscored_class(model, weights > 0)) is not None:
        raise ValueError(
            f"No row of class {name!r} is out of bag in any of the {model.tree_count:,} trees, so "
            "an out-of-bag loss would ignore that class. Refit with a larger n_estimators."
        )
    return weights / weights.max()


def find_unscored_class(model: _core.Model, rows: np.ndarray) -> str | None:
    """Return the name of a class that has rows in the mask `rows`, but none ever out of bag."""
    if Capability.CLASSES not in model.capabilities:
        return None
    codes = model.targets.astype(np.intp)
    unscored = np.setdiff1d(codes[rows], codes[rows & model.oob_mask])
    if not len(unscored):
        return None
    return model.output_names[unscored[0]] if model.output_names else str(unscored[0])


def count_oob_trees(model: _core.Model, trees: Iterable[int] | None = None) -> np.ndarray:
    """Return for each training row how many of `trees`, by default all, did not draw it."""
    counts = np.zeros(model.row_count, dtype=np.intp)
    for index in range(model.tree_count) if trees is None else trees:
        counts += ~model.get_in_bag_mask(index)
    return counts


def compute_oob_score(
    model: _core.Model, estimates: np.ndarray, score: Callable[..., float] | None = None
) -> float:
    """Score the rows that have an estimate: by accuracy, by R², or by `score(y, predicted)`.

    The score is NaN if no row has an estimate, or if no row of some class has one.
    """
    predicted = estimates.reshape(model.row_count, -1)
    scored = model.kept_mask & ~np.isnan(predicted[:, 0])
    if not scored.any() or find_unscored_class(model, model.kept_mask) is not None:
        return np.nan
    y, predicted = model.targets[scored, : predicted.shape[1]], predicted[scored]
    if is_classifier := Capability.CLASSES in model.capabilities:
        y, predicted = get_class_codes(model)[scored], predict_class_codes(model, predicted)
    if score is not None:
        return score(y[:, 0], predicted[:, 0]) if y.shape[1] == 1 else score(y, predicted)
    weights = model.row_weights[scored] if len(model.row_weights) else None
    if is_classifier:
        return float(np.average((y == predicted).all(axis=1), weights=weights))
    scales = compute_scale(y, axis=0)
    from sklearn.metrics import r2_score  # It imports scipy.stats, which is slow.

    return float(r2_score(y / scales, predicted / scales, sample_weight=weights))
