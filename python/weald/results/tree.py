"""One tree of a forest as arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from weald._data.schema import Level
from weald._utils.constraints import IntRange
from weald._utils.formatting import escape_unprintable, format_number
from weald.results.tree_rendering import NodeLabel, format_nodes, plot_nodes

_MAX_LISTED_ITEMS = 3
_MAX_PLOTTED_DEPTH = 8


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """A tree's nodes, as read-only arrays with the names of scikit-learn's ``tree_``.

    The root is node 0. Counts and values are those of the estimation rows.

    Attributes
    ----------
    children_left, children_right : ndarray of shape (n_nodes,)
        -1 at a leaf.
    feature, threshold : ndarray of shape (n_nodes,)
        Values up to the threshold go left. Both are -2 at a leaf. The threshold is NaN where a
        node splits unordered categories, and the feature is -1 where it splits a projection.
    missing_go_to_left : ndarray of shape (n_nodes,)
    categories : dict
        By node, the levels that go to the opposite child from missing values and other levels.
    projections : dict
        By node, the coefficient of each column in the linear combination that it splits on.
    ordered_levels : dict
        By ordered column, its levels. The column's thresholds apply to indices into them.
    depth, n_node_samples : ndarray of shape (n_nodes,)
        The splits above a node, and its distinct rows.
    weighted_n_node_samples : ndarray of shape (n_nodes,)
        Counts repeats, and sample weights up to a common factor.
    value : ndarray of shape (n_nodes, n_outputs, n_classes)
        Class fractions, or else means with a last axis of 1. A causal forest has its leaves' own
        effects and NaN elsewhere, and a survival forest has the fraction of events.
    impurity : ndarray of shape (n_nodes,)
        Gini impurity, entropy, variance or half the deviance; NaN in causal and survival forests.
    leaves : ndarray of shape (n_leaves,)
        The nodes that are leaves, from left to right.
    n_classes : ndarray of shape (n_outputs,)
    feature_names, output_names : tuple of str
    """

    children_left: np.ndarray
    children_right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_go_to_left: np.ndarray
    categories: dict[int, tuple[Level, ...]]
    projections: dict[int, dict[int, float]]
    ordered_levels: dict[int, tuple[Level, ...]]
    depth: np.ndarray
    n_node_samples: np.ndarray
    weighted_n_node_samples: np.ndarray
    value: np.ndarray
    impurity: np.ndarray
    leaves: np.ndarray
    n_classes: np.ndarray
    feature_names: tuple[str, ...]
    output_names: tuple[str, ...]

    def __post_init__(self) -> None:
        for array in vars(self).values():
            if isinstance(array, np.ndarray):
                array.flags.writeable = False

    @property
    def node_count(self) -> int:
        """The number of nodes."""
        return len(self.depth)

    @property
    def n_leaves(self) -> int:
        """The number of leaves."""
        return len(self.leaves)

    @property
    def max_depth(self) -> int:
        """The maximum number of splits between the root and a leaf."""
        return int(self.depth.max())

    @property
    def n_features(self) -> int:
        """The number of columns of X."""
        return len(self.feature_names)

    @property
    def n_outputs(self) -> int:
        """The length of the second axis of `value`."""
        return self.value.shape[1]

    @cached_property
    def parent(self) -> np.ndarray:
        """Each node's parent; -1 for the root."""
        parents = np.full(self.node_count, -1)
        splits = np.flatnonzero(self.children_left >= 0)
        parents[self.children_left[splits]] = parents[self.children_right[splits]] = splits
        parents.flags.writeable = False
        return parents

    def plot(self, ax: Any = None, max_depth: int = 3) -> Any:
        """Draw the top of the tree.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw; by default a new figure that is sized to the tree.
        max_depth : int, default=3
            The levels of splits to draw.

        Returns
        -------
        matplotlib.axes.Axes
        """
        IntRange(0, _MAX_PLOTTED_DEPTH).check("max_depth", max_depth)
        return plot_nodes(self._make_labels(max_depth), ax)

    def to_text(self, max_depth: int = 3) -> str:
        """Write the top of the tree as indented lines.

        Parameters
        ----------
        max_depth : int, default=3
            The levels of splits to write.

        Returns
        -------
        str
        """
        IntRange(0).check("max_depth", max_depth)
        return format_nodes(self._make_labels(max_depth))

    def __repr__(self) -> str:
        return self.to_text()

    def _make_labels(self, max_depth: int) -> list[NodeLabel]:
        """Return the labels of the nodes down to `max_depth`, in preorder."""
        labels, stack = [], [0]
        while stack:
            node = stack.pop()
            depth, is_leaf = self.depth[node], self.children_left[node] < 0
            is_expanded = depth < max_depth and not is_leaf
            texts = self._format_condition(node), self._format_statistics(node)
            labels.append(NodeLabel(node, self.parent[node], depth, is_leaf, is_expanded, *texts))
            if is_expanded:
                stack += self.children_right[node], self.children_left[node]
        return labels

    def _format_condition(self, node: int) -> list[str]:
        """Return the column that the parent splits on, and the test that leads to `node`."""
        if (parent := self.parent[node]) < 0:
            return ["all"]
        column, threshold = self.feature[parent], self.threshold[parent]
        is_left = self.children_left[parent] == node
        receives_missing = is_left == self.missing_go_to_left[parent]
        if parent in self.categories:
            levels = _join_items(map(escape_unprintable, self.categories[parent]))
            test = f"{'not in' if receives_missing else 'in'} {{{levels}}}"
        elif threshold == np.inf:
            test = "is missing" if receives_missing else "is not missing"
        else:
            ordered = self.ordered_levels.get(column)
            bound = (
                escape_unprintable(ordered[int(threshold)])
                if ordered
                else format_number(threshold, 6)
            )
            test = f"{'<=' if is_left else '>'} {bound}{' or missing' if receives_missing else ''}"
        return [self._format_feature(parent), test]

    def _format_feature(self, node: int) -> str:
        if node not in self.projections:
            return escape_unprintable(self.feature_names[self.feature[node]])
        terms = (
            f"{'-' if coefficient < 0 else '+'} {format_number(abs(coefficient))} * "
            + escape_unprintable(self.feature_names[column])
            for column, coefficient in self.projections[node].items()
        )
        return " ".join(terms).removeprefix("+ ")

    def _format_statistics(self, node: int) -> list[str]:
        """Return the row count, and the means or the most frequent classes if there are any."""
        row_count, value = self.n_node_samples[node], self.value[node]
        size = f"{row_count:,} row{'' if row_count == 1 else 's'}"
        if np.isnan(value).all():
            return [size]
        if value.shape[1] == 1:
            return [size, _join_items(map(format_number, value[:, 0]), "; ")]
        classes = value.argmax(axis=1)
        if self.output_names:
            offsets = np.cumsum(self.n_classes) - self.n_classes
            classes = [escape_unprintable(self.output_names[index]) for index in offsets + classes]
        pairs = zip(classes, value.max(axis=1), strict=True)
        return [size, _join_items(f"{name} ({fraction:.0%})" for name, fraction in pairs)]


def _join_items(items: Iterator[str], separator: str = ", ") -> str:
    listed = separator.join(islice(items, _MAX_LISTED_ITEMS))
    return listed if next(items, None) is None else f"{listed}{separator}..."
