"""Reads the arguments of `extract_rules` as the target that fits the forest."""

from typing import Any

import numpy as np

from weald._data.table import Columns
from weald._data.validation import (
    check_labels,
    check_response,
    check_sample_weight,
    check_survival,
    get_response_names,
)
from weald._model.capabilities import Capability, CapabilityError
from weald._model.classes import get_class_counts
from weald._model.fitted_forest import FittedForest
from weald._model.kaplan_meier import select_horizon
from weald._utils.constraints import NONE, FloatRange
from weald._utils.formatting import format_number
from weald._utils.scaling import compute_scale
from weald.forests.causal.overlap import warn_if_poor_overlap
from weald.forests.causal.summaries import join_effect_labels
from weald.importance._validation import validate_training_response
from weald.rule_lists.targets import (
    ClassTarget,
    EffectTarget,
    InfluenceTarget,
    MeanTarget,
    QuantileTarget,
    SurvivalTarget,
    Target,
)

# Two for each half of the rows.
_MIN_HONEST_UNITS = 4


def read_observations(
    fitted: FittedForest, X: Any, y: Any, sample_weight: Any, event: Any, time: Any
) -> tuple[Columns, Target, np.ndarray]:
    """Return the encoded X, the target, and each row's cluster."""
    model, capabilities = fitted.model, fitted.capabilities
    (FloatRange(0) | NONE).check("time", time)
    is_survival = Capability.SURVIVAL_CURVES in capabilities
    if not is_survival and time is not None:
        raise ValueError(f"time must be None for a {fitted.estimator_name}, got {time!r}.")
    has_effects = Capability.EFFECTS in capabilities
    if not is_survival and not has_effects and event is not None:
        raise ValueError(f"event must be None for a {fitted.estimator_name}, got an array.")
    query = fitted.make_oob_query(X, warn_if_in_bag=False) if has_effects else fitted.make_query(X)
    if not len(query):
        raise ValueError("X must have at least 1 row, got 0.")
    is_training = has_effects or fitted.is_training_table(query)
    weights = _read_weights(fitted, sample_weight, len(query), is_training)
    has_clusters = is_training and len(model.row_units)
    units = model.row_units.astype(np.intp) if has_clusters else np.arange(len(query))
    if has_effects:
        target = _read_effects(fitted, y, weights, sample_weight is None)
    elif is_survival:
        target = _read_survival(fitted, y, event, time, weights, is_training)
    elif Capability.CLASSES in capabilities:
        target = _read_classes(fitted, y, weights)
    else:
        target = _read_numbers(fitted, y, weights)
    unit_count = len(np.unique(units[target.weights > 0]))
    if isinstance(target, InfluenceTarget) and unit_count < _MIN_HONEST_UNITS:
        raise ValueError(
            f"The rules of a {fitted.estimator_name} need at least {_MIN_HONEST_UNITS} "
            f"{'clusters' if has_clusters else 'rows'} of positive weight, got {unit_count}."
        )
    return query.columns, target, units


def _read_weights(
    fitted: FittedForest, sample_weight: Any, row_count: int, is_training: bool
) -> np.ndarray:
    weights, model = check_sample_weight(sample_weight, row_count), fitted.model
    if weights is None and is_training:
        weights = model.kept_mask * (model.row_weights if len(model.row_weights) else 1.0)
    return np.ones(row_count) if weights is None else weights / weights.max()


def _read_numbers(fitted: FittedForest, y: Any, weights: np.ndarray) -> Target:
    values = check_response(y, len(weights)).reshape(len(weights), -1)
    if Capability.RESPONSE_MEAN in fitted.capabilities:
        names = _read_response_names(y, values.shape[1], fitted.model.output_count)
        return MeanTarget(values, weights, names, scales=compute_scale(values[weights > 0], 0))
    _read_response_names(y, values.shape[1], 1)
    levels = np.array(fitted.model.parameters["levels"])
    names = tuple(f"{format_number(100 * level)}% quantile" for level in levels)
    return QuantileTarget(values, weights, names, levels=levels)


def _read_classes(fitted: FittedForest, y: Any, weights: np.ndarray) -> Target:
    classes, codes = check_labels(y, len(weights))
    names = _read_response_names(y, len(classes), len(get_class_counts(fitted.model)))
    return ClassTarget(codes, weights, names, classes=classes)


def _read_survival(
    fitted: FittedForest, y: Any, event: Any, horizon: Any, weights: np.ndarray, is_training: bool
) -> Target:
    if is_training and event is None and not getattr(getattr(y, "dtype", None), "names", None):
        validate_training_response(fitted, y)
        values, weights = fitted.model.targets, weights * fitted.model.kept_mask
    else:
        values = np.column_stack(check_survival(y, event, len(weights)))
    if horizon is None:
        horizon = select_horizon(*values[weights > 0].T)
    name = f"P(event by {format_number(horizon, None)})"
    return SurvivalTarget(values, weights, (name,), horizon=float(horizon))


def _read_effects(fitted: FittedForest, y: Any, weights: np.ndarray, is_default: bool) -> Target:
    if (scores := fitted.effect_scores) is None:
        raise CapabilityError(
            f"extract_rules is not available for this {fitted.estimator_name}: a model from C or "
            "C++ stores no doubly robust scores."
        )
    validate_training_response(fitted, y)
    values = scores.scores.reshape(len(weights), -1)
    is_scored = (scores.weights > 0) & np.isfinite(values).all(axis=1)
    name = "instrument" if "instrument_hat" in fitted.attributes["nuisances_"] else "treatment"
    warn_if_poor_overlap(scores.select_rows(np.flatnonzero(scores.weights)), name)
    weights = (scores.weights if is_default else weights) * is_scored
    return EffectTarget(values, weights, join_effect_labels(fitted.effect_labels))


def _read_response_names(y: Any, count: int, expected_count: int) -> tuple[str, ...]:
    if count != expected_count:
        raise ValueError(f"y must have {expected_count} columns, as in fit; got {count}.")
    return tuple(
        get_response_names(y) or (["y"] if count == 1 else map("y{}".format, range(count)))
    )
