"""Smooth densities of weighted points, for drawing."""

import numpy as np
import scipy

_GRID_SIZE = 256


def compute_display_range(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return a range that contains nearly all the weight, and is robust to outliers."""
    low, high = _compute_quantiles(values, weights, [0.01, 0.99])
    margin = 0.1 * (high - low) or 0.1 * abs(low) or 1.0
    return low - margin, high + margin


def estimate_density_1d(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a grid and the kernel density on it. Responses of one sign keep that sign."""
    low, high = compute_display_range(values, weights)
    width = 0.9 * _compute_spread(values, weights) * (weights @ weights) ** (1 / 5)
    floor, ceiling = 0 if values.min() >= 0 else -np.inf, 0 if values.max() <= 0 else np.inf
    limits = max(low - width, floor), min(high + width, ceiling)
    edges, step = np.linspace(*limits, _GRID_SIZE + 1, retstep=True)
    masses, _ = np.histogram(values, edges, weights=weights)
    return edges[1:] - step / 2, scipy.ndimage.gaussian_filter1d(masses, width / step) / step


def estimate_density_2d(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a grid, cells × cells × 2, and the mass of each of its cells.

    The grid follows the principal axes, so that smoothing does not blur their correlation.
    """
    center = weights @ points
    spreads = np.array([_compute_spread(column, weights) for column in points.T])
    scaled = (points - center) / spreads
    _, axes = scipy.linalg.eigh(scaled.T * weights @ scaled)
    rotated = scaled @ axes
    edges, widths = [], []
    for column in rotated.T:
        width = max(_compute_spread(column, weights), 0.01) * (weights @ weights) ** (1 / 6)
        low, high = compute_display_range(column, weights)
        axis_edges, step = np.linspace(
            low - 2 * width, high + 2 * width, _GRID_SIZE + 1, retstep=True
        )
        edges.append(axis_edges)
        widths.append(width / step)
    masses, _ = np.histogramdd(rotated, edges, weights=weights)
    grid = np.stack(np.meshgrid(*((e[1:] + e[:-1]) / 2 for e in edges), indexing="ij"), axis=-1)
    return grid @ axes.T * spreads + center, scipy.ndimage.gaussian_filter(
        masses, widths, mode="constant"
    )


def _compute_quantiles(values: np.ndarray, weights: np.ndarray, levels: list[float]) -> np.ndarray:
    return np.quantile(values, levels, weights=weights, method="inverted_cdf")


def _compute_spread(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the standard deviation, or its estimate from the quartiles if that is smaller."""
    deviation = scipy.linalg.norm(np.sqrt(weights) * (values - weights @ values))
    low, high = _compute_quantiles(values, weights, [0.25, 0.75])
    return min(deviation, (high - low) / 1.35 or deviation) or 1.0
