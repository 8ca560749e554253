"""Fixed effects for the clusters, or parts of clusters, that columns of X identify.

A row's out-of-bag trees exclude its whole cluster, so no forest can adjust for such a column.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from weald._data.training_data import TrainingData
from weald._utils.warnings import warn
from weald.forests.causal.overlap import OverlapWarning

# Fixed effects leave only the clusters in which the treatment varies to estimate the error from.
_MIN_VARYING_CLUSTERS = 10
_MIN_PROPENSITY = 0.02
_MAX_SCALING_ITERATIONS = 50
_SCALING_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Strata:
    """A partition of the training rows, with one intercept for each part."""

    #: Each row's stratum, from 0.
    codes: np.ndarray
    weights: np.ndarray

    def compute_means(self, values: np.ndarray) -> np.ndarray:
        """Return, for each row of a matrix, the weighted mean of its stratum."""
        totals = np.bincount(self.codes, self.weights)
        sums = np.stack([np.bincount(self.codes, self.weights * v) for v in values.T], axis=1)
        return (sums / np.where(totals > 0, totals, 1)[:, None])[self.codes]

    def compute_leave_one_out_means(self, values: np.ndarray) -> np.ndarray:
        """Return the mean of the other rows of each row's stratum, or else of all rows."""
        totals = np.bincount(self.codes, self.weights)[self.codes, None]
        weights = self.weights[:, None]
        sums = totals * self.compute_means(values) - weights * values
        means = np.full_like(values, np.average(values, axis=0, weights=self.weights))
        return np.divide(sums, totals - weights, out=means, where=totals > weights)

    def subtract_means(self, values: np.ndarray) -> np.ndarray:
        """Return a matrix minus the means of its strata."""
        return values - self.compute_means(values)

    def fit_slopes(self, regressors: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the least-squares coefficients within strata: regressors × columns of `values`."""
        root_weights = np.sqrt(self.weights)[:, None]
        design, response = (root_weights * self.subtract_means(v) for v in (regressors, values))
        return np.linalg.lstsq(design, response)[0]

    def calibrate_propensities(self, estimates: np.ndarray, indicators: np.ndarray) -> np.ndarray:
        """Shift the log odds in each stratum until they reproduce its fraction of each arm."""
        # An intercept that is fitted to n rows flattens their log odds by (n - 1) / n.
        sizes = np.bincount(self.codes, self.weights > 0)[self.codes, None]
        odds = np.maximum(estimates, _MIN_PROPENSITY) ** (sizes / np.maximum(sizes - 1, 1))
        observed = self.compute_means(indicators)
        observed[~observed.any(axis=1)] = 1 / observed.shape[1]  # Strata of zero weight.
        propensities = odds * (observed > 0)
        for _ in range(_MAX_SCALING_ITERATIONS):
            propensities /= propensities.sum(axis=1, keepdims=True)
            fitted = self.compute_means(propensities)
            ratios = np.divide(observed, fitted, out=np.ones_like(fitted), where=fitted > 0)
            if np.abs(ratios - 1).max() < _SCALING_TOLERANCE:
                break
            propensities *= ratios
        return propensities / propensities.sum(axis=1, keepdims=True)


def find_strata(data: TrainingData, assigned: np.ndarray, name: str) -> Strata | None:
    """Return the finest strata that X identifies and in which each column of `assigned` varies."""
    if data.clusters is None:
        return None
    clusters, kept_mask = data.clusters.astype(np.intp), data.kept_mask
    finest = _find_nested_partition(data, clusters)
    if finest is None:
        return None
    required_count = min(_MIN_VARYING_CLUSTERS, (data.unit_count + 1) // 2)
    for codes in finest, clusters:
        varying_count = min(
            len(np.unique(clusters[kept_mask][~_is_constant_by_group(column, codes[kept_mask])]))
            for column in assigned[kept_mask].T
        )
        if varying_count >= required_count:
            return Strata(codes, data.relative_weights)
    if varying_count:
        message = (
            f"X identifies the clusters, but {name} varies within only {varying_count} of "
            f"{data.unit_count}, and fixed effects need {required_count}. The estimates compare "
            "different clusters, so they do not adjust for the cluster itself."
        )
        warn(message, OverlapWarning)
    return None


def mask_nested_levels(data: TrainingData) -> TrainingData:
    """Mark as missing the levels that lie in one cluster, since out of bag they are all unseen."""
    if data.clusters is None or not isinstance(data.columns, list):
        return data
    columns = list(data.columns)
    for index in data.schema.levels:
        rows = np.flatnonzero(data.kept_mask & ~np.isnan(columns[index]))
        codes = columns[index][rows].astype(np.intp)
        is_nested = _is_constant_by_group(data.clusters[rows], codes)
        if 2 * is_nested.sum() > len(rows):
            columns[index] = columns[index].copy()
            columns[index][rows[is_nested]] = np.nan
    is_unchanged = all(new is old for new, old in zip(columns, data.columns, strict=True))
    return data if is_unchanged else replace(data, columns=columns)


def _find_nested_partition(data: TrainingData, clusters: np.ndarray) -> np.ndarray | None:
    """Return the smallest nested level of each row, or else its cluster; None if most have none."""
    codes, sizes = clusters.copy(), np.full(len(clusters), np.inf)
    offset = clusters.max() + 1
    for rows, values in _iterate_code_columns(data, clusters):
        _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
        is_nested = _is_constant_by_group(clusters[rows], levels) & (counts[levels] > 1)
        # A few rare levels or values lie in one cluster by chance.
        if 2 * is_nested.sum() > len(rows):
            is_finer = is_nested & (counts[levels] < sizes[rows])
            codes[rows[is_finer]] = offset + levels[is_finer]
            sizes[rows[is_finer]] = counts[levels[is_finer]]
            offset += len(counts)
    cluster_sizes = np.bincount(clusters, data.kept_mask)
    if 2 * np.isfinite(sizes).sum() <= cluster_sizes[cluster_sizes > 1].sum():
        return None
    return np.unique(codes, return_inverse=True)[1]


def _iterate_code_columns(
    data: TrainingData, clusters: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the rows and values of categories, and of non-zero integers that may label clusters."""
    columns, kept_mask = data.columns, data.kept_mask
    if not isinstance(columns, list | np.ndarray):
        columns = columns.tocsc()
    for index in range(data.schema.column_count):
        if isinstance(columns, list | np.ndarray):
            values = columns[index] if isinstance(columns, list) else columns[:, index]
            rows = np.arange(len(values))
        else:
            stored = slice(*columns.indptr[index : index + 2])
            rows, values = columns.indices[stored], columns.data[stored]
        is_category = index in data.schema.levels
        is_present = kept_mask[rows] & ~np.isnan(values) & (is_category | (values != 0))
        rows, values = rows[is_present], values[is_present]
        if not len(rows):
            continue
        # One value rules out most numeric columns, without a sort.
        first_value_rows = rows[values == values[0]]
        first_value_clusters = clusters[first_value_rows]
        if is_category or ((values == np.floor(values)).all() and not np.ptp(first_value_clusters)):
            yield rows, values


def _is_constant_by_group(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return, for each row, whether all rows of its group have the same value."""
    representatives = np.empty(groups.max(initial=0) + 1, values.dtype)
    representatives[groups] = values
    return np.bincount(groups, values != representatives[groups])[groups] == 0
