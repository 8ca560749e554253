"""Builds a `Tree` from a model, which stores only the splits and the rows of each leaf."""

from typing import Any

import numpy as np
import scipy
from scipy import sparse

from weald import _core
from weald._model.capabilities import Capability
from weald._model.classes import get_class_counts, stack_probabilities
from weald._model.fitted_forest import FittedForest
from weald.results.tree import Tree

# scikit-learn's feature and threshold of a leaf.
_UNDEFINED = -2


def read_tree(
    fitted: FittedForest,
    index: int,
    *,
    entropy: bool = False,
    power: float = 0.0,
    plain_means: bool = False,
) -> Tree:
    """Read one tree. `plain_means` ignores the leaf values that the model stores."""
    fitted = fitted.get_primary_forest()
    model, schema, capabilities = fitted.model, fitted.schema, fitted.capabilities
    arrays = model.get_tree_arrays(index)
    nodes = _NodeStatistics(model, index, arrays)
    names = tuple(model.output_names)
    impurity = np.full(len(nodes.left), np.nan)
    stored_values = None
    if model.has_leaf_values and not plain_means:
        stored_values = nodes.average_leaves(model.compute_leaf_estimates(index))
    if Capability.CLASSES in capabilities:
        n_classes, fractions = get_class_counts(model), nodes.compute_class_fractions()
        terms = (
            scipy.special.entr(fractions) / np.log(2) if entropy else fractions * (1 - fractions)
        )
        impurity = terms.sum(axis=1) / len(n_classes)
        value = stack_probabilities(model, fractions if stored_values is None else stored_values)
    elif capabilities & (Capability.RESPONSE_MEAN | Capability.DISTRIBUTION):
        y = model.targets[:, : model.output_count]
        means = nodes.compute_means(y)
        impurity = nodes.compute_deviances(y, means, power)
        value = means if stored_values is None else stored_values
        if Capability.RESPONSE_MEAN not in capabilities:
            names = ()  # They label the quantile levels, and `value` holds the mean.
    elif Capability.SURVIVAL_CURVES in capabilities:
        value, names = nodes.compute_means(model.targets[:, 1:]), ("share of events",)
    else:
        value = np.full((len(nodes.left), model.output_count), np.nan)
        value[nodes.leaves] = model.compute_leaf_estimates(index)
        value[nodes.sizes == 0] = np.nan
    if value.ndim == 2:
        value, n_classes = value[:, :, None], np.ones(value.shape[1], dtype=np.intp)
    is_leaf, column = nodes.left < 0, arrays["column"]
    return Tree(
        children_left=nodes.left,
        children_right=np.where(is_leaf, -1, nodes.left + 1),
        feature=np.where(is_leaf, _UNDEFINED, column),
        threshold=np.where(is_leaf, _UNDEFINED, arrays["threshold"]),
        missing_go_to_left=~(is_leaf | arrays["missing_right"]),
        categories={
            node: tuple(schema.levels[column[node]][code] for code in codes)
            for node, codes in arrays["levels"].items()
        },
        projections=arrays["projections"],
        ordered_levels={j: schema.levels[j] for j in sorted(schema.ordered_columns)},
        depth=arrays["depth"],
        n_node_samples=nodes.sizes,
        weighted_n_node_samples=nodes.weights,
        value=value,
        impurity=impurity,
        leaves=nodes.leaves,
        n_classes=n_classes,
        feature_names=schema.feature_names,
        output_names=names,
    )


class _NodeStatistics:
    """Statistics of each node's rows, aggregated from the rows of the leaves."""

    def __init__(self, model: _core.Model, index: int, arrays: dict[str, Any]) -> None:
        self._model, self._index, self._rows = model, index, arrays["members"]
        self.left, self.leaves = arrays["left"], model.get_leaf_nodes(index)
        sizes = np.diff(arrays["leaf_starts"]).astype(np.intp)
        self._row_leaves = np.repeat(np.arange(len(sizes)), sizes)
        masses = np.ones(len(self._rows))
        if len(arrays["masses"]):
            masses *= arrays["masses"]
        if len(row_weights := model.row_weights):
            masses *= row_weights[self._rows]
        self._masses, self.sizes = masses, self._sum_leaves(sizes).astype(np.intp)
        self.weights = self._sum_leaves(np.bincount(self._row_leaves, masses, len(sizes)))
        fractions = masses / self.weights[self.leaves][self._row_leaves]
        shape = len(sizes), len(masses)
        self._leaf_weights = sparse.csr_array(
            (fractions, np.arange(len(masses)), arrays["leaf_starts"].astype(np.intp)), shape
        )

    def average_leaves(self, leaf_values: np.ndarray) -> np.ndarray:
        """Return each node's weighted mean of leaves × columns, or NaN if it has no rows."""
        with np.errstate(invalid="ignore"):
            fractions = self.weights[:, None] / self.weights[0]
            means = self._sum_leaves(leaf_values * fractions[self.leaves]) / fractions
        means[self.leaves] = np.where(fractions[self.leaves] > 0, leaf_values, np.nan)
        return means

    def compute_means(self, y: np.ndarray) -> np.ndarray:
        return self.average_leaves(self._leaf_weights @ y[self._rows])

    def compute_class_fractions(self) -> np.ndarray:
        codes = self._model.targets[self._rows].astype(np.intp)
        totals = np.zeros((len(self.leaves), self._model.output_count))
        np.add.at(totals, (self._row_leaves[:, None], codes), self._masses[:, None])
        with np.errstate(invalid="ignore"):  # Dividing last keeps ties exact.
            return self._sum_leaves(totals) / self.weights[:, None]

    def compute_deviances(self, y: np.ndarray, means: np.ndarray, power: float) -> np.ndarray:
        """Sum the deviances within and between the children, which avoids cancellation."""
        with np.errstate(over="ignore", invalid="ignore"):
            row_means = means[self.leaves][self._row_leaves]
            row_deviances = _compute_deviance(y[self._rows], row_means, power)
            sums = np.zeros(len(self.left))
            sums[self.leaves] = self._leaf_weights @ row_deviances * self.weights[self.leaves]
            splits = np.flatnonzero(self.left >= 0)
            for child in self.left[splits], self.left[splits] + 1:
                between = _compute_deviance(means[child], means[splits], power)
                sums[splits] += np.where(self.sizes[child], self.weights[child] * between, 0)
            return self._model.compute_subtree_sums(self._index, sums) / self.weights

    def _sum_leaves(self, leaf_values: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(self.left), *leaf_values.shape[1:]))
        sums[self.leaves] = leaf_values
        return self._model.compute_subtree_sums(self._index, sums)


def _compute_deviance(y: np.ndarray, mean: np.ndarray, power: float) -> np.ndarray:
    """Return the squared error, or half the Tweedie deviance, averaged over the outputs."""
    if power == 0:
        return np.mean((y - mean) ** 2, axis=1)
    ratio = np.divide(y, mean, out=np.ones_like(y), where=mean > 0)
    if power == 1:
        relative = scipy.special.xlogy(ratio, ratio) - (ratio - 1)
    else:
        relative = (scipy.special.boxcox(ratio, 2 - power) - (ratio - 1)) / (1 - power)
    return np.mean(relative * mean ** (2 - power), axis=1)
