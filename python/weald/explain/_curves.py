"""A curve that is a linear function of a forest's estimates for modified rows, and its errors."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from weald import _core
from weald._data.validation import check_level
from weald._model.capabilities import Capability
from weald._model.curves import predict_curves
from weald._model.error_array import UNBOUNDED, Bounds
from weald._model.fitted_forest import FittedForest
from weald._model.groups import Statistic, has_intervals, iter_replicates
from weald._model.locations import is_centered
from weald._model.smoothing_bias import iter_neighbor_deviations
from weald.results.distribution import ConditionalDistribution
from weald.results.functional import Functional, bind_functional
from weald.results.location_bias import iter_location_biases
from weald.results.quantity import Quantity, describe_quantity, make_quantity
from weald.results.weighted_points import WeightedPoints

#: The modified rows from which errors are estimated. More rows change an average's error little.
ERROR_QUERY_SIZE = 2000
#: Smoothing the estimates once more shifts a curve by about half its bias. This multiplies both the
#: shift and its root mean square.
_BIAS_FACTOR = 2**0.5


class CurveEstimand:
    """What a curve shows: the forest's estimate, a functional, or the survival at a time."""

    def __init__(self, fitted: FittedForest, functional: Functional | None, time: Any) -> None:
        self._quantity = describe_quantity(fitted, time=time)
        if functional is not None:
            fitted.require_capability(Capability.DISTRIBUTION, "The argument functional")
        self.fitted, self._functional, self._time = fitted, functional, time
        self.is_estimate = functional is None and time is None

    def describe_quantity(self, shape: tuple[int, ...]) -> Quantity:
        """Return the label and the output names, for one row's result of this shape."""
        return self._quantity if self._functional is None else make_quantity("functional", shape)

    def get_bounds(self) -> Bounds:
        """Return the range of the quantity, where it is known."""
        if self._time is not None:
            return 0, 1
        return self.fitted.estimate_bounds if self.is_estimate else UNBOUNDED

    def evaluate(self, query: _core.Query) -> np.ndarray:
        """Return the quantity for each row."""
        if self._functional is not None:
            points, evaluate = bind_functional(self.fitted, query, self._functional)
            return evaluate(ConditionalDistribution(points))
        if self._time is not None:
            return predict_curves(self.fitted, query, np.array([self._time], float))[:, 0]
        return self.fitted.predict(query)

    def has_errors(self, level: float | None) -> bool:
        """Validate `level`, and return whether to compute a band."""
        return level is not None and bool(check_level(level)) and has_intervals(self.fitted.model)

    def compute_errors(
        self, query: _core.Query, make_curve: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Return the standard errors, with smoothing bias, of `make_curve` of the rows' values."""
        model, context = self.fitted.model, self.fitted.context
        statistic: Statistic = self.evaluate
        biases: list[np.ndarray] = []
        if self._functional is not None or is_centered(model):
            functional = self._functional or ConditionalDistribution.mean
            points, evaluate = bind_functional(self.fitted, query, functional)
            query = points.query

            def evaluate_points(part: WeightedPoints) -> np.ndarray:
                return evaluate(ConditionalDistribution(part))

            if self._functional is not None:
                statistic = lambda part: evaluate_points(replace(points, query=part))  # noqa: E731
            biases += iter_location_biases(
                points, lambda part: make_curve(evaluate_points(part)), UNBOUNDED
            )
        estimates = statistic(query)

        def make_deviation(values: np.ndarray) -> np.ndarray:
            return make_curve(np.where(np.isfinite(values), values, 0))

        pairs = iter_replicates(model, query, statistic, context)
        replicates = np.array(
            [[make_deviation(half - estimates) for half in pair] for pair in pairs]
        )
        # A quantile or a ratio from few trees is biased, and averaging over rows keeps that bias.
        sampling_errors = _core.compute_replicate_std_errors(
            replicates.mean(axis=(0, 1)), map(tuple, replicates)
        )
        neighbors = iter_neighbor_deviations(model, query, statistic, estimates, context)
        shift = np.mean(list(map(make_deviation, neighbors)), axis=0)
        cell_count = shift.size // estimates[0].size
        # The shift is noisy, and passes through 0 at other points than the bias does.
        mean_shift = np.hypot.reduce(shift.reshape(cell_count, -1)) / np.sqrt(cell_count)
        biases.append(_BIAS_FACTOR * np.hypot(shift, mean_shift.reshape(estimates.shape[1:])))
        return np.hypot.reduce([sampling_errors, *biases])
