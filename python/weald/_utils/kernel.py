"""A Gaussian kernel on responses, and a few features whose inner products reproduce it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from weald import _core
from weald._utils.batching import iter_slices
from weald._utils.constraints import NONE, FloatRange
from weald._utils.runtime import make_context

_LANDMARK_COUNT = 256
_MAX_FEATURES = 64
_DISCARDED_VARIANCE = 1e-3
_BLOCK_ROWS = 256


@dataclass(frozen=True, eq=False)
class Kernel:
    """exp(-|y - y'|² / (2 bandwidth²)), on robustly standardized outputs."""

    centre: np.ndarray
    scale: np.ndarray
    bandwidth: float
    #: A subset of the responses, standardized.
    landmarks: np.ndarray
    #: The pooled responses, which define the outliers. None shrinks no outlier.
    reference: np.ndarray | None = None

    @classmethod
    def fit(cls, samples: Sequence[np.ndarray], bandwidth: float | None = None) -> Kernel:
        """Fit the kernel to pooled responses. The default bandwidth is their median distance."""
        (FloatRange(0, ends="()") | NONE).check("bandwidth", bandwidth)
        y = np.concatenate(samples)
        centre, scale = np.quantile(y, 0.5, axis=0, method="lower"), _core.compute_robust_scales(y)
        order = np.random.default_rng(0).permutation(len(y))
        # Random rows alone would miss a rare value of a discrete response.
        extremes = np.union1d(y.argmin(axis=0), y.argmax(axis=0))[: _LANDMARK_COUNT // 8]
        rows = np.union1d(order[:_LANDMARK_COUNT], extremes)
        landmarks = _core.Standardizer(y, centre, scale).apply(y[rows])
        return cls(centre, scale, bandwidth or _compute_median_distance(landmarks), landmarks, y)

    def to_state(self) -> dict[str, Any]:
        """Return what is pickled. The field names are part of format 2."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Kernel:
        """Restore the result of `to_state`."""
        return cls(
            **{field.name: state[field.name] for field in fields(cls) if field.name in state}
        )

    @cached_property
    def standardizer(self) -> _core.Standardizer:
        """Converts responses to the kernel's units, with their outliers shrunk."""
        return _core.Standardizer(self.reference, self.centre, self.scale)

    def evaluate(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return the kernel between each row of `a` and each row of `b`, both standardized."""
        return _core.evaluate_kernels(a / self.bandwidth, b / self.bandwidth, make_context(1))

    def compute_features(self, y: np.ndarray) -> np.ndarray:
        """Return the kernel's leading principal components, by Nyström's method.

        The distance between two weighted means of these is the MMD between the two weightings.
        """
        standardized = self.standardizer.apply(y)
        blocks = (standardized[rows] for rows in iter_slices(len(y), _BLOCK_ROWS))
        return np.concatenate([self.evaluate(part, self.landmarks) @ self.axes for part in blocks])

    def reduce_landmarks(self) -> Kernel:
        """Return the kernel with the few landmarks that span the others, by pivoted Cholesky."""
        residual = self.evaluate(self.landmarks, self.landmarks)
        tolerance = max(_DISCARDED_VARIANCE * (1 - residual.mean()) / 10, 1e-10)
        pivots: list[int] = []
        while len(pivots) <= _MAX_FEATURES and residual.diagonal().mean() > tolerance:
            gains = np.einsum("ij,ij->i", residual, residual) / residual.diagonal().clip(min=1e-10)
            pivots.append(pivot := int(gains.argmax()))
            residual -= np.outer(residual[pivot], residual[pivot] / residual[pivot, pivot])
        return replace(self, landmarks=self.landmarks[pivots])

    @cached_property
    def axes(self) -> np.ndarray:
        """The matrix that maps the kernel's values at the landmarks to the features."""
        gram = self.evaluate(self.landmarks, self.landmarks)
        gram -= gram.mean(axis=0)
        gram -= gram.mean(axis=1, keepdims=True)
        variances, axes = np.linalg.eigh(gram)
        if variances[-1] < 1e-10:  # Rounding error: the kernel's own scale is 1.
            return np.zeros((len(gram), 1))
        is_retained = np.cumsum(variances) > _DISCARDED_VARIANCE * variances.sum()
        count = min(int(is_retained.sum()), _MAX_FEATURES)
        return axes[:, -count:] / np.sqrt(variances[-count:])


def _compute_median_distance(points: np.ndarray) -> float:
    by_point = [np.linalg.norm(points[:i] - point, axis=1) for i, point in enumerate(points)]
    distances = np.concatenate(by_point)
    positive = distances[distances > 0]
    return float(np.median(positive)) if len(positive) else 1.0
