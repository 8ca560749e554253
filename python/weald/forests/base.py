"""The base class of all forests."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self, override

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import RegressorTags, Tags
from sklearn.utils.metadata_routing import AutoRequestMixin

from weald import _core
from weald._data.schema import Schema
from weald._data.training_data import TrainingData
from weald._model.backend import LOCAL_BACKEND, Options, TrainingBackend
from weald._model.capabilities import Capability
from weald._model.cross_validation import predict_out_of_bag
from weald._model.estimator import ForestEstimator
from weald._model.fitted_forest import FittedForest
from weald._model.oob import compute_oob_score
from weald._utils.constraints import (
    BOOLEAN,
    FRACTION,
    N_JOBS,
    NONE,
    RANDOM_STATE,
    VERBOSE,
    Choice,
    FloatRange,
    IntRange,
    ParameterError,
    draw_seed,
    is_integer,
)
from weald._utils.parameters import copy_parameters, define_estimator, define_parameter
from weald._utils.runtime import make_context
from weald.forests.projection_parameters import ProjectionMixin
from weald.importance.ranking import rank_columns
from weald.inspection.description import Description, describe_forest
from weald.inspection.trees import read_tree
from weald.results.distribution import make_distribution
from weald.results.importance import Importance
from weald.results.tree import Tree

#: The core's defaults for an honest forest.
DEFAULTS = _core.get_default_options("regression")
TREE_COUNT = IntRange(1, _core.MAX_TREES)
SPLIT_SIZE = IntRange(2) | FRACTION
_AUTO = Choice("auto")


class FittedAttribute[T]:
    """Exposes an entry of `FittedForest.attributes`, which a fit may or may not set."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: ForestEstimator | None, owner: type) -> T:
        if estimator is None:
            return self  # type: ignore[return-value]
        attributes = estimator.get_fitted_forest().attributes
        if self._name not in attributes:
            raise AttributeError(f"The fit of this {owner.__name__} did not set {self._name}.")
        return attributes[self._name]


@define_estimator
class BaseForest(AutoRequestMixin, ForestEstimator):
    """A forest with the parameters that classic and honest forests share.

    A subclass implements `_train`. Everything after the fit reads the `FittedForest`, so
    `set_params` changes no result.
    """

    n_estimators: Any = define_parameter(
        TREE_COUNT | _AUTO,
        "The number of trees. 'auto' is 2000 up to 25,000 rows, and falls to 250 at 200,000.",
        default="auto",
        kw_only=False,
    )
    max_features: int | float | str | None = define_parameter(
        IntRange(1) | FRACTION | Choice("auto", "sqrt", "log2") | NONE,
        "The candidate columns in each node, as a count or a fraction. 'auto' is 20 more than the "
        "square root of the number of columns, and None is all of them.",
        default="auto",
    )
    max_depth: int | None = define_parameter(
        IntRange(1) | NONE, "The maximum number of splits from the root to a leaf.", default=None
    )
    min_samples_split: Any = define_parameter(
        SPLIT_SIZE | _AUTO,
        "The rows that a node needs to be split, as a count or a fraction of the training rows. "
        "'auto' is 6 up to 25,000 rows, and grows with the fourth root of the rows.",
        default="auto",
    )
    min_samples_leaf: int | float = define_parameter(
        IntRange(1) | FloatRange(0, 1, "()"),
        "The rows that each side of a split needs, as a count or a fraction of the training rows.",
        default=DEFAULTS["min_samples_leaf"],
    )
    max_samples: Any = define_parameter(
        IntRange(1) | FRACTION | _AUTO | NONE,
        "The rows, or clusters, that each tree draws, as a count or a fraction. None is all. "
        "'auto' is 0.5 up to 125,000 rows, and falls with the cube root of the rows.",
        default="auto",
    )
    bootstrap: bool = define_parameter(
        BOOLEAN, "Draw rows with replacement.", default=DEFAULTS["bootstrap"]
    )
    random_state: Any = define_parameter(
        RANDOM_STATE,
        "The seed. It alone determines the result, on any number of threads and any processor.",
        default=None,
    )
    n_jobs: int | None = define_parameter(
        N_JOBS, "The thread count. None takes what OpenMP allows, and -1 all cores.", default=None
    )
    verbose: int = define_parameter(
        VERBOSE,
        "Always show a progress bar. Otherwise long calls show one on a terminal or in a notebook.",
        default=0,
    )

    #: The types of the models from C and C++ that load as this class.
    native_model_types: ClassVar[tuple[str, ...]] = ()
    #: The name of the loss in `weald.tuning`, or None if no out-of-bag loss ranks the settings.
    tuning_loss: ClassVar[str | None] = None
    #: What `score` measures.
    score_name: ClassVar[str] = "R²"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, clusters: Any = None) -> Self:
        """Grow the forest.

        Parameters
        ----------
        {X}
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The response or, for a classifier, class labels: text, booleans or integers. A forest
            for one response takes one column only.
        {sample_weight}
        {clusters}
        """
        return self.fit_with_backend(LOCAL_BACKEND, X, y, sample_weight, clusters)

    def predict(self, X: Any, *, return_std: bool = False) -> Any:
        """Estimate the forest's target for each row.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Query rows.
        return_std : bool, default=False
            Also return the standard deviation of the conditional distribution, which is the spread
            of the response and not the standard error. It needs `predict_distribution`.

        Returns
        -------
        estimate : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        std : ndarray of the same shape
            Only if `return_std` is set.
        """
        if return_std:
            return self._predict_with_std(X)
        fitted = self.get_fitted_forest()
        return fitted.predict(fitted.make_query(X))

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen in `fit`."""
        return self.get_fitted_forest().model.column_count

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The column names seen in `fit`, if the table had any."""
        if (names := self.get_fitted_forest().schema.names) is None:
            raise AttributeError("feature_names_in_ is set only by a table with column names.")
        return np.array(names, dtype=object)

    def apply(self, X: Any) -> np.ndarray:
        """Find each row's leaf in each tree.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Query rows.

        Returns
        -------
        ndarray of shape (n_rows, n_trees)
            Leaf indices, counted from the left of each tree.
        """
        fitted = self.get_fitted_forest()
        return _core.find_leaves(fitted.model, fitted.make_query(X), fitted.context)

    def describe(self, X: Any = None) -> Description:
        """Summarize the data, the trees, the out-of-bag score and the leading columns.

        Parameters
        ----------
        X : table of shape (n_samples, n_features), default=None
            The training table, of which the forest keeps no copy. The score needs it, unless
            `fit` set `oob_score_`. With it, the columns are ranked by permutation importance, and
            without it by the gain of their splits beyond chance.

        Returns
        -------
        Description
            It prints as text, and shows as HTML in a notebook.
        """
        return describe_forest(
            self.get_fitted_forest(),
            X,
            score_name=self.score_name,
            compute_score=self._compute_oob_score,
            extra_facts=self._get_extra_facts(),
            compute_importance=self._compute_importance,
        )

    def tree(self, number: int) -> Tree:
        """Read one tree as arrays. It prints as text, and has a `plot` method.

        Parameters
        ----------
        number : int
            The tree's index, from 0.

        Returns
        -------
        Tree
        """
        fitted = self.get_fitted_forest()
        IntRange(0, fitted.model.tree_count - 1).check("number", number)
        return self._read_tree(fitted, number)

    def get_fitted_forest(self) -> FittedForest:
        """Return the result of the last fit, set to run with the current `n_jobs` and `verbose`.

        :meta private:
        """
        if self._fitted is None:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )
        if self._fitted.context is not (context := self._get_context()):
            self._fitted = replace(self._fitted, context=context)
        return self._fitted

    def set_fitted_forest(self, fitted: FittedForest) -> Self:
        """Store a result that was not produced by this estimator's `fit`.

        :meta private:
        """
        self._fitted = fitted
        return self

    @override
    def clone_as_fitted(self, **changes: Any) -> Self:
        runtime = {"n_jobs": self.n_jobs, "verbose": self.verbose}
        settings = {**self.get_fitted_forest().parameters, **runtime, **changes}
        # A subclass may add parameters to the constructor, or omit some.
        current = self.get_params(deep=False)
        return type(self)(**{name: settings.get(name, value) for name, value in current.items()})

    def make_options(self, data: TrainingData) -> Options:
        """Translate the parameters into the core's options. Without an integer seed, draw one.

        :meta private:
        """
        options = {
            "seed": draw_seed(self.random_state),
            "columns_per_node": resolve_max_features(self.max_features, data.schema.column_count),
            "max_depth": self.max_depth or 0,
            "min_samples_leaf": _resolve_row_count(self.min_samples_leaf, data),
        }
        if isinstance(self, ProjectionMixin):
            options |= self.make_projection_options()
        return options | self._make_size_options(data)

    def estimate_nuisances(
        self, backend: TrainingBackend, data: TrainingData, y: Any, **arguments: Any
    ) -> dict[str, Any]:
        """Return the arguments of `fit` that it would otherwise estimate in every call.

        :meta private:
        """
        return {}

    def compute_row_weights(self, data: TrainingData) -> np.ndarray:
        """Return the weight that a fit on `data` gives to each row, for losses and averages.

        :meta private:
        """
        return data.relative_weights

    @classmethod
    @override
    def from_native_model(cls, model: _core.Model) -> Self | None:
        if not cls._can_load_model(model):
            return None
        forest = cls(**cls._infer_parameters(model))
        return forest.set_fitted_forest(cls._wrap_native_model(forest, model))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags

    def _get_context(self) -> _core.Context:
        return make_context(self.n_jobs, self.verbose)

    def _predict_with_std(
        self, X: Any, return_std_error: bool = False, quantiles: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the result of `predict` with `return_std`, which excludes the other arguments."""
        if return_std_error or quantiles is not None:
            conflict = "return_std_error=True" if return_std_error else f"quantiles={quantiles!r}"
            raise ParameterError(
                f"return_std=True cannot be combined with {conflict}. Call predict once for each."
            )
        fitted = self.get_fitted_forest()
        fitted.require_capability(Capability.DISTRIBUTION, "return_std=True")
        query = fitted.make_query(X)
        return fitted.predict(query), make_distribution(fitted, query).std()

    def _make_size_options(self, data: TrainingData) -> Options:
        """Return the options whose 'auto' follows the number of rows."""
        options: Options = {"bootstrap": self.bootstrap}
        if self.n_estimators != "auto":
            options["trees"] = self.n_estimators
        if self.min_samples_split != "auto":
            options["min_samples_split"] = max(2, _resolve_row_count(self.min_samples_split, data))
        if is_integer(self.max_samples):
            options |= {"count": self.max_samples, "fraction": 0.5}
        elif self.max_samples != "auto":
            options["fraction"] = self.max_samples or 1.0
        return options | _core.resolve_sizes(options, data.kept_count, data.unit_count)

    def _make_fitted_forest(
        self,
        model: _core.Model,
        schema: Schema,
        output_names: Sequence[str] | None = None,
        *,
        has_1d_response: bool = True,
        **fields: Any,
    ) -> FittedForest:
        """Bundle a model with the current parameters. Native programs see `output_names`."""
        fields.setdefault("estimate_shape", () if has_1d_response else (model.output_count,))
        return FittedForest(
            model=model.name_outputs(output_names or ()),
            schema=schema,
            estimator_name=type(self).__name__,
            parameters=copy_parameters(self),
            has_1d_response=has_1d_response,
            context=self._get_context(),
            **fields,
        )

    @classmethod
    def _can_load_model(cls, model: _core.Model) -> bool:
        return model.type_name in cls.native_model_types

    @classmethod
    def _infer_parameters(cls, model: _core.Model) -> dict[str, Any]:
        """Return the parameters that a model from C or C++ determines."""
        return {"n_estimators": model.tree_count}

    def _wrap_native_model(self, model: _core.Model, **fields: Any) -> FittedForest:
        fields.setdefault("has_1d_response", model.output_count == 1)
        schema = Schema.from_model(model, None)
        return self._make_fitted_forest(model, schema, model.output_names, **fields)

    def _get_extra_facts(self) -> dict[str, str]:
        """Return the lines that `describe` shows for this class alone."""
        return {}

    def _compute_importance(self, oob_query: _core.Query | None) -> Importance:
        """Return the measure by which `describe` ranks the columns."""
        return rank_columns(self.get_fitted_forest(), oob_query)

    def _compute_oob_score(self, query: _core.Query) -> float:
        """Return what `score` measures, for the out-of-bag query of all training rows."""
        fitted = self.get_fitted_forest()
        return compute_oob_score(fitted.model, predict_out_of_bag(fitted, query))

    def _read_tree(self, fitted: FittedForest, index: int) -> Tree:
        return read_tree(fitted, index)


def mark_as_regressor(tags: Tags) -> Tags:
    """Admit a forest whose estimates are numbers, but not of y, to `partial_dependence`."""
    return replace(tags, estimator_type="regressor", regressor_tags=RegressorTags(poor_score=True))


def resolve_max_features(max_features: Any, column_count: int) -> int:
    """Return the number of columns that `max_features` means; 0 leaves the choice to the core."""
    if max_features == "auto":
        return 0
    if is_integer(max_features):
        return min(max_features, column_count)
    counts = {"sqrt": math.sqrt(column_count), "log2": math.log2(column_count), None: column_count}
    count = counts[max_features] if max_features in counts else max_features * column_count
    return max(1, int(count))


def _resolve_row_count(size: float, data: TrainingData) -> int:
    count = int(size) if is_integer(size) else math.ceil(size * data.kept_count)
    return min(count, _core.MAX_ROWS)
