"""The `subset` argument of the summaries: its validation, and the rows that it selects."""

import zlib
from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas, is_pandas_dataframe, is_pandas_index, is_pandas_series

from weald._data.sources import as_array
from weald._model.effect_scores import EffectScores

#: Hashes of the labels of a pandas index: without their order, and with it.
type IndexHashes = tuple[int, int]


def hash_index(*arguments: Any) -> IndexHashes | None:
    """Hash the index of the first pandas object, if there is one."""
    for argument in arguments:
        if is_pandas_dataframe(argument) or is_pandas_series(argument):
            hashes = get_pandas().util.hash_pandas_object(argument.index).to_numpy()
            return int(hashes.sum()), zlib.crc32(hashes.tobytes())
    return None


def _validate_row_order(subset: Any, training_hashes: IndexHashes | None) -> None:
    """Raise if a pandas object has the index labels of the training rows in another order."""
    if training_hashes is None or (hashes := hash_index(subset)) is None:
        return
    if hashes[0] == training_hashes[0] and hashes != training_hashes:
        raise ValueError(
            "subset has the index labels of the training rows in another order, but rows are "
            "matched by position. Pass subset.loc[X.index] to match by label, or "
            "subset.to_numpy() to match by position."
        )


def find_summary_rows(effect_scores: EffectScores, subset: Any = None) -> np.ndarray:
    """Return the indices of the rows of positive weight that `subset` selects."""
    is_selected, clusters = effect_scores.weights > 0, effect_scores.clusters
    if subset is not None:
        is_selected &= _read_subset(subset, len(is_selected))
    rows = np.flatnonzero(is_selected)
    unit_count = len(rows if clusters is None else np.unique(clusters[rows]))
    if unit_count < 2:
        source = "The training data" if subset is None else "subset"
        unit_name = "rows" if clusters is None else "clusters"
        raise ValueError(
            f"{source} has out-of-bag effects in {unit_count} of its {unit_name}, but a standard "
            f"error needs at least 2. Use more {unit_name}."
        )
    _validate_row_order(subset, effect_scores.index_hashes)
    return rows


def _read_subset(subset: Any, row_count: int) -> np.ndarray:
    """Return the mask of the rows that booleans or row indices select."""
    values = as_array(subset, "subset")
    if is_pandas_index(subset) and values.dtype.kind != "b":
        raise ValueError(
            "subset must be a boolean mask or row positions, got a pandas Index, which contains "
            "labels. Pass X.index.isin(subset)."
        )
    if np.ma.is_masked(values):
        raise ValueError(
            f"subset must have no missing values, got {np.ma.count_masked(values)} masked "
            "entries. For a boolean mask, pass subset.filled(False)."
        )
    values = np.ma.getdata(values)
    if values.dtype.kind == "b" and values.shape == (row_count,):
        return values
    if values.ndim != 1 or (values.size and values.dtype.kind not in "iu"):
        raise ValueError(
            f"subset must be {row_count} booleans with none missing, one for each training row, or "
            f"row indices, got dtype {values.dtype} and shape {values.shape}."
        )
    if (invalid := values[(values < 0) | (values >= row_count)]).size:
        raise ValueError(f"Indices in subset must be from 0 to {row_count - 1}, got {invalid[0]}.")
    counts = np.bincount(values.astype(np.intp), minlength=row_count)
    if counts.max() > 1:
        raise ValueError(
            f"Indices in subset must be distinct, got {counts.argmax()} {counts.max()} times. If "
            "it is a mask of 0 and 1, convert it to booleans."
        )
    return counts > 0
