"""One forest from the trees of several."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from weald import _core
from weald._model.capabilities import Capability, CapabilityError
from weald._model.estimator import ForestEstimator, get_fitted_forest
from weald._model.fitted_forest import FittedForest
from weald._utils.parameters import copy_parameters
from weald.forests.base import BaseForest
from weald.forests.classic.base import ClassicForest
from weald.forests.honest import HonestForest

# These may differ: they affect tree growth or the fit's summaries, but not the estimand.
_IGNORED_PARAMETERS = {field.name for field in fields(ClassicForest) + fields(HonestForest)}
_IGNORED_PARAMETERS |= {"bootstrap_features", "centering", "weighted_subspace"}
_IGNORED_PARAMETERS -= {"honesty", "monotonic_cst"}


def merge[F: BaseForest](forests: Iterable[F]) -> F:
    """Make one forest of the trees of several, in their order.

    Forests of the same training rows keep their out-of-bag results and standard errors. A merge
    of different data predicts, but has neither. Its parameters are those of the first forest, and
    summaries such as `oob_score_` are not carried over. An output stays centred if all forests
    centre it and have the same training rows.

    Parameters
    ----------
    forests : iterable of estimators
        Fitted forests of one class, with the same columns and responses, and different seeds.
        They are left unchanged.

    Returns
    -------
    estimator
        A new forest.

    Raises
    ------
    ValueError
        If the forests do not match.
    CapabilityError
        If they are causal, boosted, hedged, residual, synthetic or tuned, or ferns.
    """
    if isinstance(forests, ForestEstimator) or not isinstance(forests, Iterable):
        raise TypeError(f"forests must be a list of forests, got a {type(forests).__name__}.")
    estimators = list(forests)
    if not estimators:
        raise ValueError("forests is empty, so there is nothing to merge.")
    first, *others = map(_get_mergeable_forest, estimators)
    for other in others:
        _validate_match(first, other)
    model = _core.merge([part.model for part in (first, *others)], first.context)
    merged = estimators[0].clone_as_fitted(n_estimators=model.tree_count, importance="impurity")
    parameters = copy_parameters(merged)
    # Only the labels describe the data. Every other attribute summarizes the trees of one fit.
    labels = {name: value for name, value in first.attributes.items() if name == "classes_"}
    fitted = replace(first, model=model, parameters=parameters, attributes=labels)
    return merged.set_fitted_forest(fitted)


def _get_mergeable_forest(forest: object) -> FittedForest:
    fitted = get_fitted_forest(forest, "Each of forests")
    prefix = f"merge is not available for this {type(forest).__name__}:"
    if not isinstance(forest, BaseForest):
        raise CapabilityError(f"{prefix} it selected its own settings. Merge each one's forest_.")
    if Capability.EFFECTS in fitted.capabilities:
        raise CapabilityError(
            f"{prefix} its trees and scores depend on its own centring of the data. Fit one forest "
            "with more trees; weald.dask.fit can distribute them."
        )
    fitted.require_capability(Capability.MERGING, "merge")
    return fitted


def _validate_match(first: FittedForest, other: FittedForest) -> None:
    if (name := first.estimator_name) != other.estimator_name:
        raise ValueError(f"A {name} cannot be merged with a {other.estimator_name}.")
    pairs = [
        (name, value, other.parameters[name])
        for name, value in first.parameters.items()
        if name not in _IGNORED_PARAMETERS
    ]
    pairs.append(("classes_", first.attributes.get("classes_"), other.attributes.get("classes_")))
    settings, other_settings = (
        part.get_primary_forest().model.parameters for part in (first, other)
    )
    pairs += [(name, value, other_settings[name]) for name, value in settings.items()]
    if first.model.output_names and other.model.output_names:
        pairs.append(("responses", first.model.output_names, other.model.output_names))
    for name, left, right in pairs:
        if not _are_equal(left, right):
            raise ValueError(f"Forests to merge need the same {name}, got {left!r} and {right!r}.")


def _are_equal(left: Any, right: Any) -> bool:
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(_are_equal, left, right, strict=True))
    return left == right if isinstance(left, Mapping) else np.array_equal(left, right)
