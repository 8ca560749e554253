"""The node values and impurities of a tree that splits on absolute error."""

from dataclasses import replace

import numpy as np

from weald._model.fitted_forest import FittedForest
from weald.inspection.trees import read_tree
from weald.results.tree import Tree


def read_median_tree(fitted: FittedForest, index: int) -> Tree:
    """Read one tree, with each node's weighted median and its mean absolute error about that."""
    tree, arrays = read_tree(fitted, index), fitted.model.get_tree_arrays(index)
    y = fitted.model.targets[arrays["members"]]
    weights = arrays["masses"].astype(np.float64) if len(arrays["masses"]) else np.ones(len(y))
    medians, errors = np.zeros((2, tree.node_count, y.shape[1]))
    # A node's members are consecutive, and the nodes of one depth share none.
    starts = np.zeros(tree.node_count, dtype=np.intp)
    nodes = np.zeros(1, dtype=np.intp)
    while len(nodes):
        sizes = tree.n_node_samples[nodes]
        members = np.repeat(starts[nodes] - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())
        for output, column in enumerate(y[members].T):
            summary = _summarize_groups(column, weights[members], sizes)
            medians[nodes, output], errors[nodes, output] = summary
        splits = nodes[tree.children_left[nodes] >= 0]
        left, right = tree.children_left[splits], tree.children_right[splits]
        starts[left], starts[right] = starts[splits], starts[splits] + tree.n_node_samples[left]
        nodes = np.concatenate([left, right])
    # The stored values include any monotone constraint.
    value = np.where(tree.children_left[:, None, None] < 0, tree.value, medians[:, :, None])
    return replace(tree, value=value, impurity=errors.mean(axis=1))


def _summarize_groups(
    y: np.ndarray, weights: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the median and the mean absolute error of each group of `sizes` consecutive rows."""
    groups, ends = np.repeat(np.arange(len(sizes)), sizes), sizes.cumsum()
    order = np.lexsort((y, groups))
    y, weights = y[order], weights[order]
    cumulative = np.r_[0, weights.cumsum()]
    halves = (cumulative[ends - sizes] + cumulative[ends]) / 2
    lower, upper = (
        np.clip(np.searchsorted(cumulative, halves, side) - 1, ends - sizes, ends - 1)
        for side in ("left", "right")
    )
    medians = y[lower] / 2 + y[upper] / 2
    fractions = weights / np.bincount(groups, weights)[groups]
    with np.errstate(over="ignore"):
        return medians, np.bincount(groups, fractions * np.abs(y - medians[groups]))
