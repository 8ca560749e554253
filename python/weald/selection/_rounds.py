"""The forest that each round of Boruta fits, and the scores that it gives to the columns."""

import inspect
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from weald._data.sources import Factor, as_factor, is_number
from weald._data.training_data import TrainingData
from weald._data.validation import check_labels, check_response, read_argument_columns
from weald._model.backend import LOCAL_BACKEND
from weald._model.capabilities import Capability
from weald._model.estimator import ForestEstimator
from weald._utils.constraints import ParameterError, is_integer
from weald._utils.parameters import set_existing_parameters
from weald.forests.base import BaseForest
from weald.forests.causal import (
    CausalForest,
    InstrumentalForest,
    LinearModelForest,
    MultiArmCausalForest,
)
from weald.forests.classic.base import NO_OOB_PARAMETERS
from weald.forests.classic.classifiers import RandomForestClassifier
from weald.forests.classic.regressors import RandomForestRegressor
from weald.forests.generalized.distributional import DistributionalForest
from weald.forests.generalized.local_linear import LocalLinearForest
from weald.forests.generalized.regression import RegressionForest
from weald.forests.survival.forests import RandomSurvivalForest
from weald.importance._losses import Loss
from weald.importance._regressions import make_ranking_regression, standardize_columns
from weald.importance.permutation import permute_columns

_MIN_TREES, _MAX_TREES = 100, 200
_MAX_INTEGER_CLASSES = 10
# These would treat a column and its shadow differently, or add nothing to the scores.
_ROUND_PARAMETERS = NO_OOB_PARAMETERS | {
    "monotonic_cst": None,
    "feature_weights": None,
    "warm_start": False,
    "centering": False,
    "ci_group_size": 1,
    "verbose": 0,
}


@dataclass(frozen=True)
class RoundScorer:
    """A forest with the arguments of its `fit`, which are the same in each round."""

    forest: BaseForest
    y: Any
    arguments: dict[str, Any]
    #: The out-of-bag rows that each tree is scored on.
    max_rows: int

    @classmethod
    def prepare(
        cls,
        estimator: ForestEstimator | None,
        data: TrainingData,
        y: Any,
        arguments: dict[str, Any],
        settings: dict[str, Any],
    ) -> RoundScorer:
        """Do what needs doing only once. `settings` are parameters, such as `random_state`."""
        # All rows up to 1,000, and a tenth of a million.
        fraction = min(1.0, 10 / data.kept_count ** (1 / 3))
        if estimator is None:
            forest, y = _make_default_forest(data, y, arguments)
        else:
            forest = _resolve_forest(estimator, data, y, arguments, settings)
        if isinstance(forest, LocalLinearForest):
            # Its linear trend has no noise between trees, and so no z-score.
            parameters, forest = forest.get_params(), RegressionForest()
            set_existing_parameters(forest, parameters)
        _validate_arguments(forest, arguments)
        forest.set_params(**settings)
        # Estimated from all columns, so that a rejected confounder is still adjusted for.
        arguments = arguments | forest.estimate_nuisances(LOCAL_BACKEND, data, y, **arguments)
        set_existing_parameters(forest, _ROUND_PARAMETERS)
        if estimator is None or forest.n_estimators == "auto":
            # Small samples need more trees to find a weak column, and can afford them.
            forest.n_estimators = min(max(50_000 // data.kept_count, _MIN_TREES), _MAX_TREES)
        if estimator is None:
            forest.bootstrap, forest.max_samples = False, math.ceil(fraction * data.unit_count / 2)
            forest.max_features = max(8, math.ceil(data.schema.column_count / 4))
            if "treatment" not in arguments:
                # Smaller nodes add more noise than signal to the scores, and take most of the time.
                forest.min_samples_leaf = 2
                forest.min_samples_split = max(2, round(math.sqrt(fraction * data.kept_count)))
        size = forest.max_samples
        if size is None or (size == 1 and not is_integer(size)):
            forest.bootstrap = True  # Otherwise no row is out of bag.
        return cls(forest, y, arguments, math.ceil(fraction * data.kept_count))

    def compute_z_scores(self, data: TrainingData, seed: int) -> np.ndarray:
        """Fit a forest, and return each column's permutation importance over its standard error."""
        forest = self.forest.set_params(random_state=seed).fit(data, self.y, **self.arguments)
        fitted = forest.get_fitted_forest().get_primary_forest()
        fitted.require_capability(Capability.OUT_OF_BAG, "BorutaSelector")
        query = fitted.make_oob_query(data, warn_if_in_bag=False)
        weights = None if fitted.effect_scores else data.weights
        loss = Loss.from_regression(fitted.model, make_ranking_regression(fitted))
        return permute_columns(fitted, query, loss, seed, weights, max_rows=self.max_rows).z_scores


def _resolve_forest(
    estimator: ForestEstimator,
    data: TrainingData,
    y: Any,
    arguments: dict[str, Any],
    settings: dict[str, Any],
) -> Any:
    """Return an unfitted copy. A `TunedForest` is tuned once, and gives its best forest."""
    forest = clone(estimator)
    if isinstance(forest, BaseForest):
        return forest
    forest.forest = clone(forest.forest or DistributionalForest()).set_params(**settings)
    return forest.fit(data, y, **arguments).clone_as_fitted()


def _make_default_forest(
    data: TrainingData, y: Any, arguments: dict[str, Any]
) -> tuple[BaseForest, Any]:
    """Return the forest for this kind of response, and the y to fit it to."""
    is_censored = "event" in arguments or (isinstance(y, np.ndarray) and bool(y.dtype.names))
    if "treatment" in arguments:
        if is_censored:
            raise ParameterError(
                "An effect on censored times needs a horizon, got estimator=None. Pass "
                "estimator=CausalSurvivalForest(horizon=...)."
            )
        if "instrument" in arguments:
            return InstrumentalForest(), y
        columns, is_1d = read_argument_columns(arguments["treatment"], data.row_count, "treatment")
        if not is_1d:
            return LinearModelForest(), y
        return (MultiArmCausalForest() if _has_labels(columns[0]) else CausalForest()), y
    if is_censored:
        return RandomSurvivalForest(), y
    columns, _ = read_argument_columns(y, data.row_count, "y")
    if all(_has_labels(column) or _has_few_integers(column, data) for column in columns):
        codes = check_labels(y, data.row_count)[1]
        return RandomForestClassifier(), np.squeeze(codes)
    # Each output counts equally, whatever its units.
    response = check_response(y, data.row_count).reshape(data.row_count, -1)
    response = standardize_columns(response, data.kept_mask)
    return RandomForestRegressor(), np.squeeze(response)


def _has_labels(column: np.ndarray | Factor) -> bool:
    return isinstance(column, Factor) and (
        column.declared or any(isinstance(value, str) for value in column.values)
    )


def _has_few_integers(column: np.ndarray | Factor, data: TrainingData) -> bool:
    factor = as_factor(column)
    return len(np.unique(factor.codes[data.kept_mask])) <= _MAX_INTEGER_CLASSES and all(
        is_number(value) and float(value).is_integer() for value in factor.values
    )


def _validate_arguments(forest: BaseForest, arguments: dict[str, Any]) -> None:
    try:
        inspect.signature(forest.fit).bind(None, None, **arguments)
    except TypeError as error:
        raise TypeError(
            f"BorutaSelector passes its fit arguments {sorted(arguments)} to "
            f"{type(forest).__name__}.fit: {error}."
        ) from None
