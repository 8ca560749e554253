"""A user's function of conditional distributions."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from weald import _core
from weald._model.fitted_forest import FittedForest
from weald._model.locations import attach_locations
from weald.results.distribution import ConditionalDistribution, make_distribution
from weald.results.weighted_points import WeightedPoints

Functional = Callable[[ConditionalDistribution], Any]


def bind_functional(
    fitted: FittedForest, query: _core.Query, functional: Functional
) -> tuple[WeightedPoints, Callable[[ConditionalDistribution], np.ndarray]]:
    """Return the query's distributions, and the functional with a check of its result."""
    if not callable(functional):
        raise TypeError(
            f"functional must be a function such as `lambda d: d.mean()`, got {functional!r}."
        )

    def evaluate_functional(distribution: ConditionalDistribution) -> np.ndarray:
        result = functional(distribution)
        values = None if isinstance(result, ConditionalDistribution) else np.asarray(result)
        if values is None or values.dtype.kind not in "biuf" or values.shape[:1] != (len(query),):
            actual = type(result).__name__ if values is None else f"{values.dtype} {values.shape}"
            raise ValueError(
                f"functional must return numbers with the {len(query)} rows of X first, "
                f"but returned {actual}."
            )
        return values.astype(np.float64, copy=False)

    points = make_distribution(fitted, query).points
    located = attach_locations(points.model, points.query, points.context)
    return replace(points, query=located), evaluate_functional
