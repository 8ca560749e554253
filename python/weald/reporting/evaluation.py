"""The rows on which performance is measured, with trees that did not learn from them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from weald import _core
from weald._data.table import EncodedTable
from weald._data.validation import check_labels, check_response, check_survival
from weald._model.capabilities import Capability
from weald._model.classes import get_class_codes
from weald._model.cross_validation import needs_cross_validation
from weald._model.estimator import ForestEstimator
from weald._model.fitted_forest import FittedForest
from weald._model.oob_sample import draw_priority_sample
from weald._model.queries import select_rows
from weald.forests.classifier_mixin import get_classes

_MAX_ROWS = 20_000
_MAX_CELLS = 2**23
_MIN_REFIT_UNITS = 20
_MAX_REFIT_TREES = 100
_HOLDOUT_PERIOD = 4


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A query, and the observations with which to compare its predictions."""

    fitted: FittedForest
    query: _core.Query
    #: The responses, the class codes, or the times and the event flags.
    observed: np.ndarray
    #: Positive.
    weights: np.ndarray
    #: A sentence that says which rows these are.
    source: str

    def select_rows(self, rows: np.ndarray, weights: np.ndarray | None = None) -> Evaluation:
        """Return the given rows, optionally with other weights."""
        weights = self.weights[rows] if weights is None else weights
        query = select_rows(self.query, rows)
        return Evaluation(self.fitted, query, self.observed[rows], weights, self.source)

    def draw_sample(self, max_rows: int) -> Evaluation:
        """Return at most `max_rows` rows that represent all, and keep those of a rare class."""
        if len(self.weights) <= max_rows:
            return self
        priorities = self.weights
        if Capability.CLASSES in self.fitted.capabilities:
            codes = self.observed[:, 0]
            priorities = priorities / np.sqrt(np.bincount(codes))[codes]
        rows, adjusted = draw_priority_sample(priorities, max_rows)
        return self.select_rows(rows, self.weights[rows] * adjusted / priorities[rows])


def make_evaluation(
    forest: ForestEstimator, table: EncodedTable, y: Any, is_training: bool
) -> Evaluation | None:
    """Use out-of-bag rows, or else a refit. Return None if no rows can serve."""
    fitted = forest.get_fitted_forest()
    model, query = fitted.model, fitted.make_query(table)
    if not is_training:
        if (observed := _read_observations(fitted, y, len(query))) is None:
            return None
        source = (
            "This forest has no out-of-bag rows, so these figures are for the given rows. They are "
            "too optimistic if the forest was fitted on any of them."
        )
        return _limit_size(Evaluation(fitted, query, observed, np.ones(len(query)), source))
    weights = model.kept_mask * (model.row_weights if len(model.row_weights) else 1.0)
    is_scored = model.oob_mask & (weights > 0)
    if is_scored.any() and not needs_cross_validation(fitted):
        query = _core.Query(query.columns, out_of_bag=True)
        source = "Each row is predicted by the trees that did not learn from it (out of bag)."
    else:
        units = model.row_units if len(model.row_units) else np.arange(len(weights))
        distinct, indices = np.unique(units[weights > 0], return_inverse=True)
        if len(distinct) < _MIN_REFIT_UNITS:
            return None
        is_scored = weights > 0
        is_scored[weights > 0] = (
            np.random.default_rng(0).permutation(len(distinct))[indices] % _HOLDOUT_PERIOD == 0
        )
        fitted = _refit_forest(forest, table, y, weights * ~is_scored)
        source = (
            "This forest has learned from every row. These figures are those of one with the same "
            f"parameters and {fitted.model.tree_count:,} trees, which was fitted on three quarters "
            "of the rows and predicts the others."
        )
    observed = (
        get_class_codes(model) if Capability.CLASSES in fitted.capabilities else model.targets
    )
    evaluation = Evaluation(fitted, query, observed, weights / weights.max(), source)
    return _limit_size(evaluation.select_rows(np.flatnonzero(is_scored)))


def _limit_size(evaluation: Evaluation) -> Evaluation:
    output_count = evaluation.fitted.model.output_count
    return evaluation.draw_sample(min(_MAX_ROWS, _MAX_CELLS // output_count))


def _refit_forest(
    forest: ForestEstimator, table: EncodedTable, y: Any, weights: np.ndarray
) -> FittedForest:
    """Rows of zero weight are held out, and still declare their classes."""
    fitted = forest.get_fitted_forest()
    model = fitted.model
    # The stored weights include those of the classes.
    clone = forest.clone_as_fitted(
        n_estimators=min(model.tree_count, _MAX_REFIT_TREES),
        random_state=0,
        oob_score=False,
        **{"class_weight": None} if len(model.row_weights) else {},
    )
    arguments = {"clusters": model.row_units} if len(model.row_units) else {}
    if Capability.SURVIVAL_CURVES in fitted.capabilities:
        y, arguments["event"] = model.targets.T
    return clone.fit(table, y, weights, **arguments).get_fitted_forest()


def _read_observations(fitted: FittedForest, y: Any, row_count: int) -> np.ndarray | None:
    """Read the response of rows that the model does not store. Times alone are not enough."""
    if Capability.CLASSES in fitted.capabilities:
        return _read_classes(fitted, y, row_count)
    if Capability.SURVIVAL_CURVES in fitted.capabilities:
        is_structured = isinstance(y, np.ndarray) and y.dtype.names
        return np.column_stack(check_survival(y, None, row_count)) if is_structured else None
    observed = check_response(y, row_count).reshape(row_count, -1)
    has_means = Capability.RESPONSE_MEAN in fitted.capabilities
    if observed.shape[1] != (count := fitted.model.output_count if has_means else 1):
        raise ValueError(f"y must have {count} columns, as in fit; got {observed.shape[1]}.")
    return observed


def _read_classes(fitted: FittedForest, y: Any, row_count: int) -> np.ndarray:
    """Return each label's index in the forest's classes."""
    classes, codes = check_labels(y, row_count)
    expected_classes = get_classes(fitted)
    if len(classes) != len(expected_classes):
        raise ValueError(f"y must have {len(expected_classes)} columns, got {len(classes)}.")
    for response, (labels, expected) in enumerate(zip(classes, expected_classes, strict=True)):
        indices = {label: index for index, label in enumerate(expected.tolist())}
        # A model from C or C++ has its classes as text.
        keys = [label if label in indices else str(label) for label in labels.tolist()]
        if unknown := [key for key in keys if key not in indices]:
            raise ValueError(f"y must hold the classes of fit, got {unknown[0]!r}.")
        codes[:, response] = np.take([indices[key] for key in keys], codes[:, response])
    return codes
