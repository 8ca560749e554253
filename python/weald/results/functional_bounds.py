"""Finds the entries of a functional that are probabilities or correlations.

The functional is called on a distribution whose bounded methods return slightly perturbed values.
No other quantity equals such a value by coincidence, so an entry that does is that method's result.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, override

import numpy as np

from weald._model.cache import get_cached
from weald._model.error_array import Bounds, find_indicator_bounds
from weald._model.queries import select_trees
from weald.results.distribution import ConditionalDistribution
from weald.results.weighted_points import WeightedPoints

_TREE_COUNT = 64
# Values move this fraction of the way to an irrational point, which keeps their order and bounds.
_PERTURBATION = 2.0**-20
_PROBABILITY_ANCHOR = 1 / np.pi
_CORRELATION_ANCHOR = math.exp(-1)


def infer_bounds(
    points: WeightedPoints, functional: Callable[[ConditionalDistribution], np.ndarray]
) -> Bounds:
    """Return bounds for each entry of the functional's result, which are infinite if unknown."""
    tree_count = points.model.tree_count
    trees = np.arange(0, tree_count, max(1, tree_count // _TREE_COUNT), dtype=np.uint32)
    probe = _ProbeDistribution(replace(points, query=select_trees(points.query, trees)))
    values = functional(probe)
    lower = np.full(values.shape, -np.inf)
    for bound, markers in probe.markers:
        lower[np.isin(values, markers)] = bound
    return lower, np.where(np.isfinite(lower), 1, np.inf)


@dataclass(frozen=True, eq=False, repr=False)
class _ProbeDistribution(ConditionalDistribution):
    #: The lower bound and the values of each bounded result so far. The upper bound is 1.
    markers: list[tuple[int, np.ndarray]] = field(default_factory=list)

    @override
    def __getitem__(self, rows: Any) -> ConditionalDistribution:
        return replace(self, points=super().__getitem__(rows).points)

    @override
    def transform(self, f: Callable[[np.ndarray], Any]) -> ConditionalDistribution:
        return replace(self, points=super().transform(f).points)

    @override
    def mean(self) -> np.ndarray:
        points = self.points
        is_probability = get_cached(
            points.cache_owner,
            "is_indicator",
            lambda: find_indicator_bounds(points.responses.matrix)[0] == 0,
        )
        return self._mark_probabilities(super().mean(), is_probability)

    @override
    def cdf(self, t: Any) -> np.ndarray:
        return self._mark_probabilities(super().cdf(t))

    @override
    def joint_cdf(self, points: Any) -> np.ndarray:
        return self._mark_probabilities(super().joint_cdf(points))

    @override
    def corr(self) -> np.ndarray:
        values = super().corr()
        is_off_diagonal = ~np.eye(values.shape[1], dtype=bool)
        values, markers = _perturb_values(values, _CORRELATION_ANCHOR, is_off_diagonal)
        self.markers.append((-1, np.stack([markers, -markers])))
        return values

    def _mark_probabilities(self, values: np.ndarray, mask: Any = True) -> np.ndarray:
        values, markers = _perturb_values(values, _PROBABILITY_ANCHOR, mask)
        self.markers.append((0, np.stack([markers, 1 - markers])))
        return values


def _perturb_values(values: np.ndarray, anchor: float, mask: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the values with those in `mask` perturbed, and a copy of the perturbed ones."""
    mask = np.broadcast_to(mask, values.shape)
    values = np.where(mask, values + _PERTURBATION * (anchor - values), values)
    return values, values[mask]
