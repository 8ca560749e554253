"""The argument checks that the importance measures have in common."""

from typing import Any

import numpy as np

from weald._data.validation import check_labels, check_response, check_survival
from weald._model.capabilities import Capability
from weald._model.classes import get_class_codes
from weald._model.fitted_forest import FittedForest
from weald.importance._losses import get_responses


def validate_training_response(fitted: FittedForest, y: Any) -> None:
    """Raise unless y equals the training response in every row of positive weight."""
    model = fitted.model
    if Capability.CLASSES in fitted.capabilities:
        actual, expected = check_labels(y, model.row_count)[1], get_class_codes(model)
    elif Capability.SURVIVAL_CURVES in fitted.capabilities or model.type_name == "ratio":
        is_structured = isinstance(y, np.ndarray) and y.dtype.names
        event = None if is_structured else np.ones(model.row_count)
        actual = check_survival(y, event, model.row_count)[0][:, None]
        if model.type_name == "ratio":  # It stores pseudo-outcomes, and not the times.
            return
        expected = model.targets[:, :1]
    else:
        actual = check_response(y, model.row_count).reshape(model.row_count, -1)
        expected = get_responses(model)
        if (scores := fitted.effect_scores) is not None:
            expected = scores.outcomes
            if actual.shape == expected.shape:
                actual -= fitted.attributes["nuisances_"]["y_hat"].reshape(actual.shape)
        elif Capability.EFFECTS in fitted.capabilities:  # C and C++ store y after its centring.
            return
    validate_equal_responses(actual, expected, model.kept_mask)


def validate_equal_responses(
    actual: np.ndarray, expected: np.ndarray, row_mask: np.ndarray, advice: str = ""
) -> None:
    """Raise unless two response matrices are equal in the rows of `row_mask`."""
    if actual.shape != expected.shape:
        cause = f"it has {actual.shape[1]} columns, expected {expected.shape[1]}"
    elif len(rows := np.flatnonzero(row_mask & (actual != expected).any(axis=1))):
        cause = f"{len(rows):,} rows differ, the first at index {rows[0]}"
    else:
        return
    raise ValueError(
        f"y is not the response that the forest was fitted on, in that order: {cause}.{advice}"
    )
