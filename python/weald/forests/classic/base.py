"""The fit of the classic forests: in one batch, from a warm start, or with early stopping."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, override

import numpy as np
from sklearn.base import MultiOutputMixin

from weald import _core
from weald._data.training_data import TrainingData
from weald._model.backend import LOCAL_BACKEND, Options, TrainingBackend
from weald._model.capabilities import Capability
from weald._model.classes import stack_probabilities
from weald._model.cross_validation import predict_out_of_bag
from weald._model.fitted_forest import FittedForest
from weald._model.oob import compute_oob_score
from weald._utils.constraints import (
    BOOLEAN,
    Choice,
    FloatRange,
    IntRange,
    ParameterConstraint,
    ParameterError,
    is_integer,
)
from weald._utils.parameters import define_estimator, define_parameter
from weald._utils.warnings import warn
from weald.forests.base import FittedAttribute
from weald.forests.classic.breiman import BY_COLUMN, BreimanForest, read_column_values
from weald.forests.classic.running_error import RunningError
from weald.importance.permutation import compute_permutation_importance
from weald.importance.sobol import compute_sobol_indices
from weald.results.error_curve import ErrorCurve

#: The parameters that request out-of-bag results from a fit, with the values that disable them.
NO_OOB_PARAMETERS = {"oob_score": False, "early_stopping": False, "importance": "impurity"}
_MIN_TREES_PER_BATCH = 32


@define_estimator
class ClassicForest(MultiOutputMixin, BreimanForest):
    """A plain average of Breiman's trees, with scikit-learn's parameters."""

    oob_score: bool | Callable[..., float] = define_parameter(
        BOOLEAN | ParameterConstraint("a function", callable),
        "Set `oob_score_` in `fit`: the out-of-bag accuracy or R², or `oob_score(y, predicted)`.",
        default=False,
    )
    warm_start: bool = define_parameter(
        BOOLEAN,
        "Keep the fitted trees and add to them. On the same data this equals one long fit.",
        default=False,
    )
    ccp_alpha: float = define_parameter(
        FloatRange(0),
        "Prune each grown tree to the subtree that minimizes its weighted impurity plus this for "
        "each leaf: minimal cost-complexity pruning.",
        default=0.0,
    )
    monotonic_cst: Any = define_parameter(
        BY_COLUMN,
        "For each column, 1 if the prediction must increase with it, -1 if it must decrease, or 0. "
        "A dict is keyed by column name. It needs one response, with two classes in a "
        "classifier. A categorical column must be ordered.",
        default=None,
    )
    early_stopping: bool = define_parameter(
        BOOLEAN,
        "Stop before n_estimators once the out-of-bag squared error or Brier score has converged.",
        default=False,
    )
    n_iter_no_change: int = define_parameter(
        IntRange(1), "The number of trees over which the error must have converged.", default=50
    )
    tol: float = define_parameter(
        FloatRange(0),
        "The maximum range of a converged error, as a fraction of the error.",
        default=0.005,
    )
    importance: str = define_parameter(
        Choice("impurity", "permutation", "sobol"),
        "What `feature_importances_` measures. The last two are computed out of bag in `fit`, as "
        "by `oob_permutation_importance` and `sobol_mda`, with negative values clipped to 0.",
        default="impurity",
    )

    oob_score_ = FittedAttribute[float]()
    oob_curve_ = FittedAttribute[ErrorCurve]()
    supports_partitions = True
    #: The name in the core's registry.
    _forest_type: ClassVar[str]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, clusters: Any = None) -> Self:
        """Grow the forest.

        Parameters
        ----------
        {X}
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The response. For a classifier, class labels: text, booleans or integers.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. The bootstrap draws rows in proportion to them, but leaves each
            row out of some trees. Rows of zero weight are dropped.
        {clusters}
        """
        return self.fit_with_backend(LOCAL_BACKEND, X, y, sample_weight, clusters)

    @property
    def n_estimators_(self) -> int:
        """The number of trees, which early stopping may leave below `n_estimators`."""
        return len(self)

    def oob_error_curve(self, X: Any) -> ErrorCurve:
        """Compute the out-of-bag error of the first 1, 2, ... trees.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The training table.

        Returns
        -------
        ErrorCurve
            Of the misclassification rate or the mean squared error. It has a `plot` method.
        """
        fitted = self.get_fitted_forest()
        columns = fitted.make_oob_query(X).columns
        is_classifier = Capability.CLASSES in fitted.capabilities
        running = RunningError(fitted.model, columns, fitted.has_unequal_weights, is_classifier)
        running.add_trees(fitted.model, fitted.context)
        return running.make_curve()

    @override
    def make_options(self, data: TrainingData) -> Options:
        options = super().make_options(data)
        options |= {"random_thresholds": self._has_random_thresholds, "ccp_alpha": self.ccp_alpha}
        if self.monotonic_cst is not None:
            signs = read_column_values(self.monotonic_cst, data.schema, "monotonic_cst", 0)
            for sign in np.setdiff1d(signs, (-1, 0, 1)):
                raise ParameterError(f"monotonic_cst must contain only -1, 0 and 1, got {sign:g}.")
            for column in filter(signs.item, data.schema.unordered_columns):
                raise ParameterError(
                    f"monotonic_cst must be 0 for {data.schema.feature_names[column]!r}, got "
                    f"{signs[column]:g}: it has unordered categories. Give the column an "
                    "ordered categorical dtype."
                )
            if signs.any():
                options["monotone"] = signs.astype(int).tolist()
        return options

    def _grow_forest(
        self,
        backend: TrainingBackend,
        data: TrainingData,
        options: Options,
        y: np.ndarray,
        output_names: Sequence[str] | None,
        has_1d_response: bool,
    ) -> FittedForest:
        """Grow the trees that a warm start lacks, or all, and set the requested attributes."""
        self._validate_settings(options, y.shape[1])
        context, previous = self._get_context(), self._get_warm_start()
        kept_weights = data.relative_weights[data.kept_mask]
        has_unequal_weights = "class_balance" in options or bool(np.ptp(kept_weights))
        models: list[_core.Model] = []
        if previous is not None:
            self._validate_warm_start(previous, data)
            models.append(previous.model)
            if previous.seed is not None and not is_integer(self.random_state):
                options = options | {"seed": previous.seed}

        def grow_trees(count: int) -> _core.Model:
            batch = {"first_tree": sum(model.tree_count for model in models), "trees": count}
            model = backend.fit_model(self._forest_type, data, options | batch, context, y=y)
            models.append(model)
            return model

        curve = None
        missing_count = self.n_estimators - sum(model.tree_count for model in models)
        if missing_count and self.early_stopping:
            curve = self._grow_until_converged(data, previous, grow_trees, has_unequal_weights)
        elif missing_count:
            grow_trees(missing_count)
        model = models[0] if len(models) == 1 else _merge_batches(models, context)
        if curve is not None and len(curve.error) < model.tree_count:
            model = _core.truncate_forest(model, len(curve.error), context)
        fitted = self._make_fitted_forest(
            model,
            data.schema,
            output_names,
            has_1d_response=has_1d_response,
            attributes={} if curve is None else {"oob_curve_": curve},
            seed=options["seed"],
            has_unequal_weights=has_unequal_weights,
        )
        return fitted.add_attributes(**self._compute_oob_attributes(fitted, data, options))

    def _grow_until_converged(
        self,
        data: TrainingData,
        previous: FittedForest | None,
        grow_trees: Callable[[int], _core.Model],
        has_unequal_weights: bool,
    ) -> ErrorCurve:
        """Return the errors up to the first tree count at which they have converged, if any."""
        context, window, max_count = self._get_context(), self.n_iter_no_change, self.n_estimators
        min_count = min(window + 1, max_count)
        if previous is None:
            model = grow_trees(min(2 * window, max_count))
        else:
            previous.make_oob_query(data, warn_if_in_bag=False)  # Raises for another table.
            model = previous.model
            min_count = max(min_count, model.tree_count)
        running = RunningError(model, data.make_query().columns, has_unequal_weights)
        running.add_trees(model, context)
        batch_size = max(window, _MIN_TREES_PER_BATCH)
        for count in range(min_count, max_count + 1):
            if count > (grown_count := len(running.errors)):
                running.add_trees(grow_trees(min(batch_size, max_count - grown_count)), context)
            recent = running.errors[max(0, count - window - 1) : count]
            if np.ptp(recent) <= self.tol * recent[-1]:
                break
        return running.make_curve(count)

    def _compute_oob_attributes(
        self, fitted: FittedForest, data: TrainingData, options: Options
    ) -> dict[str, Any]:
        attributes: dict[str, Any] = {}
        if self.oob_score:
            estimates = fitted.reshape_estimates(
                predict_out_of_bag(fitted, fitted.make_oob_query(data))
            )
            score = self.oob_score if callable(self.oob_score) else None
            attributes["oob_score_"] = compute_oob_score(fitted.model, estimates, score)
            is_classifier = Capability.CLASSES in fitted.capabilities
            if is_classifier and fitted.model.targets.shape[1] > 1:
                estimates = stack_probabilities(fitted.model, estimates).swapaxes(1, 2)
            attributes["oob_decision_function_" if is_classifier else "oob_prediction_"] = estimates
        if self.importance != "impurity":
            importance = (
                compute_sobol_indices(fitted, data, data.weights)
                if self.importance == "sobol"
                else compute_permutation_importance(fitted, data, data.weights, options["seed"])
            )
            attributes["feature_importances_"] = np.maximum(importance.values, 0)
        return attributes

    def _get_warm_start(self) -> FittedForest | None:
        """Return the forest to which the fit adds trees, if any."""
        return self.get_fitted_forest() if self.warm_start and self._fitted else None

    def _validate_settings(self, options: Options, response_count: int) -> None:
        if "monotone" in options and response_count > 1:
            raise ParameterError(f"monotonic_cst needs one response, but y has {response_count}.")
        size = self.max_samples
        if self.bootstrap or not (size is None or (size == 1 and not is_integer(size))):
            return
        for name, disabled in NO_OOB_PARAMETERS.items():
            if (value := getattr(self, name)) != disabled:
                raise ParameterError(
                    f"{name}={value!r} needs rows that are out of bag, got bootstrap=False and "
                    f"max_samples={size}. Set bootstrap=True, or a lower max_samples."
                )

    def _validate_warm_start(self, previous: FittedForest, data: TrainingData) -> None:
        tree_count = previous.model.tree_count
        if self.n_estimators < tree_count:
            raise ParameterError(
                f"With warm_start, n_estimators={self.n_estimators} must be at least the "
                f"{tree_count} trees that the forest already has."
            )
        if data.schema != previous.schema:
            raise ValueError(
                f"With warm_start, X must keep its {previous.schema.column_count} columns, their "
                f"names and their categories, got {data.schema.column_count} that differ."
            )
        if self.n_estimators == tree_count:
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")


def _merge_batches(models: list[_core.Model], context: _core.Context) -> _core.Model:
    try:
        return _core.merge(models, context)
    except ValueError as error:
        raise ValueError(f"warm_start cannot add these trees to the fitted ones: {error}") from None
