"""Estimates for training rows of a forest whose trees all depend on a selection from every row."""

from typing import Any

import numpy as np

from weald import _core
from weald._data.training_data import TrainingData
from weald._model.backend import LOCAL_BACKEND, Options
from weald._model.capabilities import Capability
from weald._model.classes import get_class_codes
from weald._model.fitted_forest import FittedForest
from weald._model.queries import select_rows

_FOLD_COUNT = 5
#: Its name and its keys are part of the saved state.
_ATTRIBUTE = "refit"
#: In `Model.row_units`, this bit marks a row of zero weight.
_DROPPED_BIT = 2**31


def make_refit_attributes(forest_type: str, options: Options, data: TrainingData) -> dict[str, Any]:
    """Return the fitted attributes that make `predict_out_of_bag` cross-validate."""
    return {_ATTRIBUTE: {"forest_type": forest_type, "options": options, "weights": data.weights}}


def needs_cross_validation(fitted: FittedForest) -> bool:
    """Return whether the forest's own out-of-bag estimates are optimistic."""
    return _ATTRIBUTE in fitted.attributes


def predict_out_of_bag(fitted: FittedForest, query: _core.Query) -> np.ndarray:
    """Return rows × values for the query of all training rows, from trees that did not see each."""
    model, context = fitted.model, fitted.context
    if not needs_cross_validation(fitted) or model.unit_count < 2:
        return fitted.predict_matrix(query)
    refit, fold_count = fitted.attributes[_ATTRIBUTE], min(_FOLD_COUNT, model.unit_count)
    units = model.row_units % _DROPPED_BIT if len(model.row_units) else np.arange(model.row_count)
    unit_folds = np.random.default_rng(0).permutation(model.unit_count) % fold_count
    # A row of zero weight may have no unit, and any fold can predict it.
    folds = unit_folds.take(units, mode="clip")
    options = refit["options"] | {"trees": model.tree_count}
    if count := options["count"]:
        options["count"] = max(1, count * (fold_count - 1) // fold_count)
    is_classifier = Capability.CLASSES in fitted.capabilities
    y = get_class_codes(model).astype(np.float64) if is_classifier else model.targets
    weights = np.ones(model.row_count) if refit["weights"] is None else refit["weights"]
    plain_query = _core.Query(query.columns)
    estimates = np.full((model.row_count, model.output_count), np.nan)
    for fold in range(fold_count):
        data = TrainingData.read(
            TrainingData(fitted.schema, query.columns), weights * (folds != fold), units
        )
        part = LOCAL_BACKEND.fit_model(refit["forest_type"], data, options, context, y=y)
        rows = np.flatnonzero((folds == fold) & model.oob_mask)
        estimates[rows] = _core.predict(part, select_rows(plain_query, rows), False, context)[0]
    return estimates
