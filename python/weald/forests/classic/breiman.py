"""The parameters of Breiman's trees, which the classic and the hedged forests share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, override

import numpy as np
from narwhals.dependencies import is_pandas_series

from weald import _core
from weald._data.limits import check_limit
from weald._data.schema import Schema
from weald._data.sources import as_array
from weald._data.training_data import TrainingData
from weald._model.backend import Options
from weald._utils.constraints import (
    ARRAY,
    FRACTION,
    NONE,
    Choice,
    FloatRange,
    InstanceOf,
    IntRange,
    ParameterError,
    is_integer,
)
from weald._utils.parameters import define_estimator, define_parameter
from weald._utils.warnings import warn
from weald.forests.base import DEFAULTS, SPLIT_SIZE, TREE_COUNT, BaseForest, resolve_max_features
from weald.forests.classic.decision_paths import PathIndicator, compute_decision_paths
from weald.importance.ranking import rank_columns
from weald.importance.split_gains import compute_impurity_importance
from weald.results.importance import Importance

#: A value for each column, in order or by name.
BY_COLUMN = InstanceOf(Mapping, "a dict") | ARRAY | NONE
_COLUMN_COUNT = IntRange(1) | FRACTION | Choice("sqrt", "log2") | NONE
#: The core's defaults for a classic forest, where they differ from those for an honest one.
_CLASSIC_DEFAULTS = {
    name: value
    for name, value in _core.get_default_options("classic_regression").items()
    if value != DEFAULTS[name]
}


def define_categorical_features() -> Any:
    """Declare `categorical_features`."""
    return define_parameter(
        Choice("from_dtype") | ARRAY | NONE,
        "The categorical columns, as indices, names or a boolean mask; all others must contain "
        "numbers. None and 'from_dtype' select the columns of text or of a categorical dtype.",
        default=None,
    )


@define_estimator
class BreimanForest(BaseForest):
    """A forest whose trees choose their splits and estimate their leaves on the same rows."""

    n_estimators: int = define_parameter(
        TREE_COUNT, "The number of trees.", default=_CLASSIC_DEFAULTS["trees"], kw_only=False
    )
    max_features: int | float | str | None = define_parameter(
        _COLUMN_COUNT,
        "The candidate columns in each node, as a count or a fraction. None is all: bagging.",
        default="sqrt",
    )
    min_samples_split: int | float = define_parameter(
        SPLIT_SIZE,
        "The rows that a node needs to be split, as a count or a fraction of the training rows.",
        default=_CLASSIC_DEFAULTS["min_samples_split"],
    )
    max_samples: int | float | None = define_parameter(
        IntRange(1, _core.MAX_ROWS) | FloatRange(0, ends="()") | NONE,
        "The rows, or clusters, that each tree draws. None is as many as there are. A float is a "
        "fraction of them or, for a bootstrap of weighted rows, of the total weight.",
        default=None,
    )
    bootstrap: bool = define_parameter(default=_CLASSIC_DEFAULTS["bootstrap"])
    min_weight_fraction_leaf: float = define_parameter(
        FloatRange(0, 0.5),
        "The fraction of a tree's weight that each side of a split needs.",
        default=0.0,
    )
    max_leaf_nodes: int | None = define_parameter(
        IntRange(2) | NONE, "Grow each tree best split first, up to this many leaves.", default=None
    )
    min_impurity_decrease: float = define_parameter(
        FloatRange(0),
        "The impurity decrease, times the node's fraction of the weight, that a split needs.",
        default=0.0,
    )
    max_features_per_tree: int | float | str | None = define_parameter(
        _COLUMN_COUNT,
        "Give each tree a random subspace of this many columns, to which max_features then refers.",
        default=None,
    )
    feature_weights: Any = define_parameter(
        BY_COLUMN,
        "Each column's relative probability to be a candidate; one of weight 0 is never used. A "
        "dict is keyed by column name, and the columns that it omits have weight 1.",
        default=None,
    )
    categorical_features: Any = define_categorical_features()

    _has_random_thresholds: ClassVar[bool] = False

    @property
    def is_categorical_(self) -> np.ndarray | None:
        """Whether each column is categorical, ordered or not. None if no column is."""
        schema = self.get_fitted_forest().schema
        return np.isin(range(schema.column_count), list(schema.levels)) if schema.levels else None

    @property
    def n_outputs_(self) -> int:
        """The number of responses."""
        return self.get_fitted_forest().model.targets.shape[1]

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's fraction of the impurity decrease, or the measure that `importance` names.

        As in scikit-learn, the impurity decrease favours numeric columns with many values. For
        over 8 unordered levels, it omits what the search over them gains by chance.
        """
        fitted = self.get_fitted_forest()
        if "feature_importances_" in fitted.attributes:
            return fitted.attributes["feature_importances_"].copy()
        return compute_impurity_importance(fitted, self._has_random_thresholds)

    @property
    def estimators_(self) -> Sequence[Any]:
        """The trees, as read-only scikit-learn trees that are created on access."""
        # scikit-learn's trees are slow to import.
        from weald.forests.classic.sklearn_trees import TreeSequence

        return TreeSequence(self)

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree drew, in ascending order and with their repeats."""
        fitted = self.get_fitted_forest()
        model, repeats = fitted.model, bool(fitted.parameters["bootstrap"])
        return [model.get_drawn_rows(index, repeats) for index in range(model.tree_count)]

    def apply(self, X: Any) -> np.ndarray:
        """Find each row's leaf in each tree.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Query rows.

        Returns
        -------
        ndarray of shape (n_rows, n_trees)
            Node indices into the arrays of `tree(number)`, as in scikit-learn.
        """
        leaves, model = super().apply(X), self.get_fitted_forest().model
        for index, column in enumerate(leaves.T):
            column[:] = model.get_leaf_nodes(index)[column]
        return leaves

    def decision_path(self, X: Any) -> tuple[PathIndicator, np.ndarray]:
        """Find the nodes on each row's path.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Query rows.

        Returns
        -------
        indicator : sparse matrix of shape (n_rows, n_nodes)
            A `csr_matrix` or a `csr_array`, by scikit-learn's `sparse_interface` setting.
        n_nodes_ptr : ndarray of shape (n_trees + 1,)
            Tree i has the columns from ``n_nodes_ptr[i]`` up to ``n_nodes_ptr[i + 1]``.
        """
        fitted = self.get_fitted_forest()
        offsets = np.r_[0, np.cumsum(2 * fitted.model.leaf_counts - 1)]
        query = fitted.make_query(X)
        return compute_decision_paths(fitted.model, query, offsets[-1], fitted.context), offsets

    @override
    def read_data(self, X: Any, sample_weight: Any = None, clusters: Any = None) -> TrainingData:
        return TrainingData.read(X, sample_weight, clusters, self.categorical_features)

    @override
    def make_options(self, data: TrainingData) -> Options:
        subspace_size = resolve_max_features(self.max_features_per_tree, data.schema.column_count)
        options = _CLASSIC_DEFAULTS | super().make_options(data)
        options |= {
            "fraction": 1.0,
            "group_size": 1,
            "count": self._resolve_draw_count(data),
            "columns_per_tree": subspace_size,
            "columns_per_node": resolve_max_features(self.max_features, subspace_size),
            "max_leaves": self.max_leaf_nodes or 0,
            "min_weight_fraction_leaf": self.min_weight_fraction_leaf,
            "min_gain": self.min_impurity_decrease,
        }
        if self.feature_weights is not None:
            weights = read_column_values(self.feature_weights, data.schema, "feature_weights", 1)
            if weights.min() < 0 or not weights.any():
                raise ParameterError(
                    "feature_weights must not be negative, nor all zero, got values from "
                    f"{weights.min():g} to {weights.max():g}."
                )
            options["column_weights"] = weights.tolist()
        return options

    def __len__(self) -> int:
        return self.get_fitted_forest().model.tree_count

    def __getitem__(self, index: int | slice) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        # The default calls __len__, which raises before fit.
        return True

    def _resolve_draw_count(self, data: TrainingData) -> int:
        """Return the number of rows or clusters that each tree draws; 0 means `unit_count`."""
        size, unit_count = self.max_samples, data.unit_count
        if size is None:
            return 0
        if is_integer(size):
            count = int(size)
        elif data.weights is not None and self._is_weighted_bootstrap(data):
            count = _resolve_weighted_draw_count(size, float(data.weights.sum()), unit_count)
        else:
            count = max(1, int(size * unit_count))
        if count > unit_count and not self.bootstrap:
            raise ParameterError(
                f"max_samples={size} exceeds the {unit_count:,} rows or clusters of X. Only "
                "bootstrap=True can draw that many."
            )
        check_limit(count, _core.MAX_ROWS, f"With max_samples={size}, each tree", "rows to draw")
        return count

    def _is_weighted_bootstrap(self, data: TrainingData) -> bool:
        return self.bootstrap and data.clusters is None

    @override
    def _compute_importance(self, oob_query: _core.Query | None) -> Importance:
        fitted = self.get_fitted_forest()
        if "feature_importances_" not in fitted.attributes:
            return rank_columns(fitted, oob_query, self._has_random_thresholds)
        measure = f"{fitted.parameters['importance']} importance"
        return Importance(self.feature_importances_, fitted.schema.feature_names, measure)


def read_column_values(value: Any, schema: Schema, name: str, default: float) -> np.ndarray:
    """Return a finite number for each column, from an array or from a mapping by column name."""
    names = schema.feature_names
    # A pandas Series with a text index is a mapping too.
    if isinstance(value, Mapping) or (is_pandas_series(value) and value.index.dtype.kind == "O"):
        value = dict(value)
        if unknown := value.keys() - set(names):
            raise ParameterError(f"{name} names {unknown.pop()!r}, which is not a column of X.")
        value = [value.get(column, default) for column in names]
    values = as_array(value, name)
    if values.shape != (len(names),):
        raise ParameterError(f"{name} has shape {values.shape}, but X has {len(names)} columns.")
    if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise ParameterError(f"{name} must contain finite numbers, got {values}.")
    return values.astype(np.float64)


def _resolve_weighted_draw_count(fraction: float, total_weight: float, row_count: int) -> int:
    """Interpret the weights as frequencies, as scikit-learn does."""
    size = min(fraction * total_weight, _core.MAX_ROWS + 1)
    count = max(1, int(size))
    if size < fraction * row_count / 2 and size < max(10, row_count ** (1 / 3)):
        warn(
            f"max_samples={fraction} is a fraction of the total sample weight, {total_weight:.3g}, "
            f"so each tree draws only {count} rows. Give max_samples as a count."
        )
    return count
