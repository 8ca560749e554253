"""The immutable result of a fit, on which all predictions and analyses work."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from weald import _core
from weald._data.schema import Schema
from weald._data.table import EncodedTable, read_queries
from weald._model.capabilities import Capability, require_capability
from weald._model.effect_scores import EffectScores
from weald._model.error_array import (
    PROBABILITY_BOUNDS,
    UNBOUNDED,
    Bounds,
    ErrorArray,
    find_indicator_bounds,
)
from weald._model.groups import Statistic, validate_groups
from weald._model.smoothing_bias import (
    apply_probability_floor,
    estimate_with_errors,
    predict_with_errors,
)
from weald._utils.constraints import BOOLEAN
from weald._utils.runtime import make_context
from weald._utils.warnings import warn


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedForest:
    """A model of the core, with its schema and the settings that were in force."""

    model: _core.Model
    schema: Schema
    #: The class of the estimator, for messages.
    estimator_name: str
    #: The estimator's parameters at the time of the fit.
    parameters: Mapping[str, Any]
    #: The shape of one row's estimate; empty if it is a scalar.
    estimate_shape: tuple[int, ...]
    #: Whether y was 1-D, so that distributions have no output axis.
    has_1d_response: bool
    #: The fitted attributes that the model does not determine, by their public names.
    attributes: Mapping[str, Any] = field(default_factory=dict)
    #: The labels along each axis of an estimated effect.
    effect_labels: tuple[tuple[str, ...], ...] = ()
    effect_scores: EffectScores | None = None
    #: The seed that was drawn from `random_state`, where a later call needs it.
    seed: int | None = None
    #: Whether sample weights or class balancing gave the rows unequal weights within the trees.
    has_unequal_weights: bool = False
    #: The threads and progress reporting of calls. It changes no result, and is not saved.
    context: _core.Context = field(default_factory=make_context)

    @cached_property
    def capabilities(self) -> Capability:
        """What the model can compute."""
        return self.model.capabilities

    @cached_property
    def estimate_bounds(self) -> Bounds:
        """The range of the quantity that `predict` estimates, in the shape of one estimate."""
        if Capability.CLASSES in self.capabilities:
            return PROBABILITY_BOUNDS
        if Capability.SURVIVAL_CURVES in self.capabilities:
            return 0.0, np.inf
        if Capability.RESPONSE_MEAN | Capability.DISTRIBUTION not in self.capabilities:
            return UNBOUNDED
        lower, upper = find_indicator_bounds(self.model.targets)
        return lower.reshape(self.estimate_shape), upper.reshape(self.estimate_shape)

    def require_capability(self, capability: Capability, operation: str) -> None:
        """Raise `CapabilityError` unless the model has the capability."""
        require_capability(self.model, capability, operation, self.estimator_name)

    def get_primary_forest(self) -> FittedForest:
        """Return the component whose trees split on the response, or the forest if it has none."""
        components = self.model.components
        return replace(self, model=components[0]) if components else self

    def add_attributes(self, **attributes: Any) -> FittedForest:
        """Return a copy with further fitted attributes."""
        return replace(self, attributes={**self.attributes, **attributes})

    def make_query(self, X: Any) -> _core.Query:
        """Validate and encode query rows."""
        return _core.Query(read_queries(X, self.schema, self.estimator_name))

    def make_oob_query(self, X: Any, warn_if_in_bag: bool = True) -> _core.Query:
        """Validate and encode the training rows, each for the trees that did not draw it."""
        self.require_capability(Capability.OUT_OF_BAG, "Out-of-bag prediction")
        model = self.model
        query = _core.Query(read_queries(X, self.schema, self.estimator_name), out_of_bag=True)
        is_training_data = isinstance(X, EncodedTable) and X.schema is self.schema
        if len(query) != model.row_count or not (is_training_data or self.is_training_table(query)):
            raise ValueError(
                "X is not the table that the forest was fitted on. Out-of-bag results need the "
                f"same {model.row_count:,} rows, with the same values and in the same order; "
                f"got {len(query):,} rows."
            )
        if warn_if_in_bag and (in_bag_count := np.count_nonzero(~model.oob_mask)):
            warn(
                f"{in_bag_count} of {model.row_count} rows were never out of bag, so their results "
                "are NaN. Increase n_estimators or decrease max_samples."
            )
        return query

    def is_training_table(self, query: _core.Query) -> bool:
        """Return whether the query has the training rows, in their order."""
        model = self.model
        return (
            len(query) == model.row_count and query.fingerprint(self.context) == model.fingerprint
        )

    def predict_matrix(self, query: _core.Query) -> np.ndarray:
        """Return the estimates as rows × values."""
        return _core.predict(self.model, query, False, self.context)[0]

    def predict(self, query: _core.Query) -> np.ndarray:
        """Return the estimates in their public shape."""
        return self.reshape_estimates(self.predict_matrix(query))

    def validate_std_errors(self, bias_aware: bool) -> None:
        """Raise unless the forest has standard errors, and warn if they are imprecise."""
        BOOLEAN.check("bias_aware", bias_aware)
        validate_groups(self.model, self.estimator_name)

    def predict_with_std_error(
        self, query: _core.Query, bias_aware: bool
    ) -> tuple[np.ndarray, ErrorArray]:
        """Return the estimates and their standard errors in their public shape."""
        if Capability.INFLUENCE not in self.capabilities:
            return self.estimate_statistic(query, self.predict, bias_aware, self.estimate_bounds)
        self.validate_std_errors(bias_aware)
        matrices = predict_with_errors(self.model, query, bias_aware, self.context)
        estimates, std_errors, sampling_errors = map(self.reshape_estimates, matrices)
        return estimates, ErrorArray.from_parts(std_errors, sampling_errors, self.estimate_bounds)

    def estimate_statistic(
        self,
        query: _core.Query,
        statistic: Statistic,
        bias_aware: bool,
        bounds: Bounds,
        is_probability: Any = False,
    ) -> tuple[np.ndarray, ErrorArray]:
        """Return `statistic(query)`, which lies within `bounds`, and its standard errors.

        `is_probability` is a mask of the entries that are uncertain probabilities.
        """
        self.validate_std_errors(bias_aware)
        estimates, std_errors, sampling_errors = estimate_with_errors(
            self.model, query, statistic, bias_aware, self.context
        )
        if bias_aware:
            std_errors = apply_probability_floor(
                self.model, std_errors, is_probability, self.context
            )
        return estimates, ErrorArray.from_parts(std_errors, sampling_errors, bounds)

    def reshape_estimates(self, values: np.ndarray) -> np.ndarray:
        """Give each row of `values` the shape of an estimate."""
        return values.reshape(len(values), *self.estimate_shape)

    def to_state(self) -> dict[str, Any]:
        """Return what is saved. The keys are part of format 2."""
        return {
            "model": self.model,
            "schema": self.schema.to_state(),
            "estimator": self.estimator_name,
            "parameters": dict(self.parameters),
            "estimate_shape": self.estimate_shape,
            "has_1d_response": self.has_1d_response,
            "attributes": dict(self.attributes),
            "effect_labels": self.effect_labels,
            "effect_scores": self.effect_scores and self.effect_scores.to_state(),
            "seed": self.seed,
            "has_unequal_weights": self.has_unequal_weights,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> FittedForest:
        """Restore the result of `to_state`."""
        scores = state["effect_scores"]
        return cls(
            model=state["model"],
            schema=Schema.from_model(state["model"], state["schema"]),
            estimator_name=state["estimator"],
            parameters=state["parameters"],
            estimate_shape=state["estimate_shape"],
            has_1d_response=state["has_1d_response"],
            attributes=state["attributes"],
            effect_labels=state["effect_labels"],
            effect_scores=scores and EffectScores.from_state(scores),
            seed=state["seed"],
            has_unequal_weights=state["has_unequal_weights"],
        )
