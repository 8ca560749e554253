"""A forest's trees in scikit-learn's form, which its `plot_tree` and `export_text` accept."""

import copy
import operator
import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from weald import _core
from weald._data.sources import as_frame
from weald._data.table import read_queries
from weald._model.capabilities import Capability
from weald._model.classes import get_class_counts
from weald._model.fitted_forest import FittedForest
from weald.forests.base import BaseForest
from weald.forests.classic.decision_paths import PathIndicator, compute_decision_paths
from weald.forests.classifier_mixin import unwrap_single
from weald.results.tree import Tree

# Each model's last tree, since loops often evaluate `forest.estimators_[0].tree_` in every step.
_TREE_CACHE: weakref.WeakKeyDictionary[_core.Model, tuple[int, Tree]] = weakref.WeakKeyDictionary()


class TreeSequence(Sequence[Any]):
    """The read-only `estimators_` of a forest."""

    def __init__(self, forest: BaseForest) -> None:
        self._fitted = forest.get_fitted_forest()
        self._forest = copy.copy(forest)  # A refit must not change these trees.

    def __len__(self) -> int:
        return self._fitted.model.tree_count

    def __getitem__(self, index: Any) -> Any:
        selected = range(len(self))[index]
        if isinstance(selected, range):
            return [self[tree_index] for tree_index in selected]
        self._fitted.require_capability(Capability.COLUMN_SPLITS, "A scikit-learn tree")
        is_classifier = Capability.CLASSES in self._fitted.capabilities
        tree = TreeClassifier() if is_classifier else TreeRegressor()
        return tree.bind_forest(self._forest, selected)

    def __repr__(self) -> str:
        return f"<{len(self)} trees of {self._fitted.estimator_name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._forest, "estimators_")


class _FittedTree:
    def bind_forest(self, forest: BaseForest, index: int) -> Self:
        """Represent the tree at `index`, with those parameters of the forest that a tree has."""
        self._fitted: FittedForest = forest.get_fitted_forest()
        parameters = self._fitted.parameters
        vars(self).update({name: parameters[name] for name in vars(self) if name in parameters})
        self._forest, self._index = forest, index
        return self

    @cached_property
    def tree_(self) -> Tree:
        cached = _TREE_CACHE.get(self._fitted.model)
        if cached is None or cached[0] != self._index:
            cached = _TREE_CACHE[self._fitted.model] = self._index, self._forest.tree(self._index)
        return cached[1]

    @property
    def n_features_in_(self) -> int:
        return self._fitted.model.column_count

    @property
    def is_categorical_(self) -> np.ndarray | None:
        return self._forest.is_categorical_

    @property
    def n_outputs_(self) -> int:
        return self._fitted.model.targets.shape[1]

    @property
    def feature_importances_(self) -> np.ndarray:
        tree = self.tree_
        totals = tree.impurity * tree.weighted_n_node_samples
        is_split = tree.children_left >= 0
        decreases = totals - totals[tree.children_left] - totals[tree.children_right]
        sums = np.bincount(tree.feature[is_split], decreases[is_split].clip(0), tree.n_features)
        return sums / (sums.sum() or 1)

    def fit(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A tree of a weald forest is read-only. Refit the forest.")

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        model = self._fitted.model
        leaves = _core.find_leaves(model, self._make_query(X), self._fitted.context)
        return model.get_leaf_nodes(self._index)[leaves[:, 0]]

    def decision_path(self, X: Any, check_input: bool = True) -> PathIndicator:
        model = self._fitted.model
        node_count = 2 * model.leaf_counts[self._index] - 1
        return compute_decision_paths(model, self._make_query(X), node_count, self._fitted.context)

    def __sklearn_is_fitted__(self) -> bool:
        return "_forest" in vars(self)

    def __reduce__(self) -> str | tuple[Any, ...]:
        if not self.__sklearn_is_fitted__():  # The result of scikit-learn's clone.
            return super().__reduce__()
        return operator.getitem, (TreeSequence(self._forest), self._index)

    def _make_query(self, X: Any) -> _core.Query:
        schema = self._fitted.schema
        if schema.names and as_frame(X) is None:
            # scikit-learn fits its trees on an array, so they take one without a warning.
            schema = replace(schema, names=None)
        columns = read_queries(X, schema, self._fitted.estimator_name)
        return _core.Query(columns, trees=[self._index])

    def _squeeze_outputs(self, values: np.ndarray) -> np.ndarray:
        return values[:, 0] if self.n_outputs_ == 1 else values


class TreeRegressor(_FittedTree, DecisionTreeRegressor):
    """One tree of a regression forest."""

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Return the value of each row's leaf."""
        if self._fitted.model.has_leaf_values:  # A hedged model's include the tree's weight.
            return self._squeeze_outputs(self.tree_.value[self.apply(X), :, 0])
        return self._squeeze_outputs(self._fitted.predict_matrix(self._make_query(X)))


class TreeClassifier(_FittedTree, DecisionTreeClassifier):
    """One tree of a classification forest. As in scikit-learn, its classes are 0.0, 1.0, ..."""

    @property
    def n_classes_(self) -> Any:
        """The forest's number of classes."""
        return unwrap_single(get_class_counts(self._fitted.model).tolist())

    @property
    def classes_(self) -> Any:
        """The indices into the forest's `classes_`."""
        return unwrap_single([np.arange(float(n)) for n in get_class_counts(self._fitted.model)])

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Return the index of the most frequent class in each row's leaf."""
        codes = self.tree_.value.argmax(axis=2)[self.apply(X)]
        return self._squeeze_outputs(codes.astype(np.float64))

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Return the class fractions of each row's leaf."""
        values, counts = self.tree_.value[self.apply(X)], self.tree_.n_classes
        return unwrap_single([values[:, output, :count] for output, count in enumerate(counts)])
