"""Proximities: the fraction of the trees in which two rows reach the same leaf."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from weald import _core
from weald._model.estimator import ForestEstimator, get_fitted_forest
from weald._model.fitted_forest import FittedForest
from weald._utils.constraints import BOOLEAN, NONE, IntRange

# The maximum pair count of a block of rows, unless a single row has more.
_BLOCK_PAIRS = 2**22


def proximities(
    forest: ForestEstimator,
    X: Any,
    X_other: Any = None,
    *,
    oob: bool = False,
    n_neighbors: int | None = None,
) -> sparse.csr_array:
    """Compute the fraction of the trees in which two rows fall into the same leaf.

    Parameters
    ----------
    forest : estimator
        A fitted forest.
    X : table of shape (n_rows, n_features)
        Any rows.
    X_other : table of shape (n_other_rows, n_features), default=None
        The rows to compare them with; by default X itself.
    oob : bool, default=False
        Count only the trees that drew neither row. X must then be the training table.
    n_neighbors : int, default=None
        Keep only this many of each row's largest proximities, its own included. This bounds the
        memory where leaves are large.

    Returns
    -------
    scipy.sparse.csr_array of shape (n_rows, n_other_rows)
    """
    BOOLEAN.check("oob", oob)
    (IntRange(1) | NONE).check("n_neighbors", n_neighbors)
    if oob and X_other is not None:
        raise ValueError("X_other must be None with oob=True, which compares the training rows.")
    fitted = get_fitted_forest(forest)
    model, oob_mask = fitted.model, None
    if oob:
        query = _core.Query(fitted.make_oob_query(X, warn_if_in_bag=False).columns)
        oob_mask = ~np.stack(list(map(model.get_in_bag_mask, range(model.tree_count))), axis=1)
    else:
        query = fitted.make_query(X)
    indicators = other = _compute_leaf_indicators(fitted, query, oob_mask)
    if X_other is not None:
        other = _compute_leaf_indicators(fitted, fitted.make_query(X_other), None)
    rows_by_leaf = other.T.tocsr()
    leaf_sizes = np.diff(rows_by_leaf.indptr).astype(np.int64)
    pair_counts = np.minimum(indicators @ leaf_sizes, other.shape[0])
    starts = np.flatnonzero(np.diff(np.cumsum(pair_counts) // _BLOCK_PAIRS)) + 1
    oob_words = None if oob_mask is None else _pack_bits(oob_mask)
    blocks = []
    for start, stop in pairwise([0, *starts, len(pair_counts)]):
        block = (indicators[start:stop] @ rows_by_leaf).astype(np.float64)
        block.sort_indices()
        rows = np.repeat(np.arange(start, stop), np.diff(block.indptr))
        if oob_words is None:
            block.data /= model.tree_count
        else:
            counts = (np.bitwise_count(word[rows] & word[block.indices]) for word in oob_words)
            block.data /= sum(count.astype(np.int32) for count in counts)
        if n_neighbors is not None:
            ranks = np.arange(block.nnz) - block.indptr[rows - start]
            block.data[np.lexsort((-block.data, rows))[ranks >= n_neighbors]] = 0
            block.eliminate_zeros()
        blocks.append(block.copy())  # The copy releases the memory of the removed entries.
    return sparse.vstack(blocks, "csr")


def _compute_leaf_indicators(
    fitted: FittedForest, query: _core.Query, mask: np.ndarray | None
) -> sparse.csr_array:
    """Return rows × the leaves of all trees, with a 1 for each tree that `mask` selects."""
    counts = fitted.model.leaf_counts
    leaves = _core.find_leaves(fitted.model, query, fitted.context) + (np.cumsum(counts) - counts)
    mask = np.ones(leaves.shape, dtype=bool) if mask is None else mask
    starts = np.r_[0, np.cumsum(mask.sum(axis=1))]
    ones = np.ones(starts[-1], dtype=np.int32)
    return sparse.csr_array((ones, leaves[mask], starts), (len(leaves), counts.sum()))


def _pack_bits(mask: np.ndarray) -> np.ndarray:
    """Return a mask of rows × trees as 64-bit words × rows."""
    padded = np.pad(mask, ((0, 0), (0, -mask.shape[1] % 64)))
    return np.packbits(padded, axis=1).view(np.uint64).T.copy()
