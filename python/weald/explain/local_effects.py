"""Accumulated local effects (Apley and Zhu 2020)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from weald import _core
from weald._data.schema import Schema
from weald._data.table import Columns, count_rows, read_queries, take_columns, take_rows, to_dense
from weald._model.error_array import UNBOUNDED
from weald._model.estimator import ForestEstimator, get_fitted_forest
from weald._utils.batching import iter_slices, sample_rows
from weald.explain._curves import ERROR_QUERY_SIZE, CurveEstimand
from weald.explain._grid import (
    BATCH_VALUES,
    Feature,
    count_row_cells,
    make_modified_query,
    read_features,
)
from weald.results.dependence import Dependence
from weald.results.functional import Functional

# The order of a column's levels follows this many rows and other columns.
_ORDER_ROWS, _ORDER_COLUMNS = 5000, 200


def compute_accumulated_local_effects(
    forest: ForestEstimator,
    X: Any,
    features: Any,
    functional: Functional | None = None,
    *,
    time: float | None = None,
    grid: Any = None,
    level: float | None = 0.95,
) -> Dependence:
    """Add up the mean changes of the estimates between neighbouring grid points.

    Each row moves only across its own interval, so the curve stays near the data even where the
    columns are correlated. Its mean over the rows is 0. A surface is the interaction alone,
    without the curve of either column.

    Parameters
    ----------
    forest : estimator
        Any fitted forest.
    X : table of shape (n_rows, n_features)
        Usually the training table. Rows that are missing or outside the grid in a feature are
        skipped.
    features, functional, time, level
        As for `compute_partial_dependence`.
    grid : int or array-like, or a pair of them, default=None
        As for `compute_partial_dependence`, but the quantiles span the whole column, and unordered
        levels are arranged so that neighbours are similar in the other columns.

    Returns
    -------
    Dependence
    """
    fitted = get_fitted_forest(forest)
    estimand = CurveEstimand(fitted, functional, time)
    has_errors = estimand.has_errors(level)
    columns = read_queries(X, fitted.schema, fitted.estimator_name)
    selected = read_features(fitted.schema, columns, features, grid, is_accumulated=True)
    selected = [_order_points(fitted.schema, columns, feature) for feature in selected]
    bins = _Bins.assign_rows(selected, fitted.schema)
    batches = iter_slices(len(bins.rows), BATCH_VALUES // (4 * count_row_cells(columns)))
    values = bins.accumulate(
        np.concatenate([estimand.evaluate(bins.make_query(columns, batch)) for batch in batches])
    )
    std_error = None
    if has_errors:
        sample = bins.sample_entries(ERROR_QUERY_SIZE >> len(selected))
        query = sample.make_query(columns, slice(None))
        std_error = estimand.compute_errors(query, sample.accumulate)
    axes = tuple(feature.describe_axis(fitted.schema) for feature in selected)
    quantity = estimand.describe_quantity(values.shape[len(axes) :])
    kind = "local effect on" if len(axes) == 1 else "interaction in"
    return Dependence(
        values,
        std_error,
        level if has_errors else None,
        None,
        None,
        axes,
        quantity,
        UNBOUNDED,
        kind,
    )


@dataclass(frozen=True, eq=False)
class _Bins:
    """Entries of a row and a bin that holds it. A row on an edge is in the bins on both sides."""

    features: Sequence[Feature]
    rows: np.ndarray
    #: For each feature, the index of each entry's lower grid point.
    lower_indices: np.ndarray
    #: Each grid point's weight in the mean that is removed.
    point_weights: np.ndarray

    @classmethod
    def assign_rows(cls, features: Sequence[Feature], schema: Schema) -> _Bins:
        """Find the bins of all rows that lie within the grid."""
        shape = np.array([len(feature.points) for feature in features])
        positions = np.array([_locate_values(feature, schema) for feature in features])
        rows = np.flatnonzero(~np.isnan(positions).any(axis=0))
        if not len(rows):
            raise ValueError(f"None of the {positions.shape[1]:,} rows of X lies within the grid.")
        below = np.floor(positions[:, rows]).astype(np.intp)
        above = np.ceil(positions[:, rows]).astype(np.intp)
        entry_rows, indices, weights = [], [], np.zeros(shape)
        for sides in _list_corners(len(features))[:, :, None]:
            np.add.at(weights, tuple(np.where(sides, above, below)), 1)
            lower = below - sides
            is_inside = (lower >= 0) & (lower < shape[:, None] - 1) & (above <= lower + 1)
            mask = is_inside.all(axis=0)
            entry_rows.append(rows[mask])
            indices.append(lower[:, mask])
        return cls(features, np.concatenate(entry_rows), np.hstack(indices), weights)

    def sample_entries(self, count: int) -> _Bins:
        """Keep about `count` entries, and equally many in each bin that has enough."""
        order = np.random.default_rng(0).permutation(len(self.rows))
        bins = self._get_flat_bins()[order]
        by_bin = np.argsort(bins, kind="stable")
        sorted_bins = bins[by_bin]
        ranks = np.arange(len(bins)) - sorted_bins.searchsorted(sorted_bins)
        kept = order[by_bin[ranks <= count // len(np.unique(bins))]]
        return replace(self, rows=self.rows[kept], lower_indices=self.lower_indices[:, kept])

    def make_query(self, columns: Columns, entries: slice) -> _core.Query:
        """Return the query with each entry's row at each corner of its bin."""
        corners = _list_corners(len(self.features))
        indices = self.lower_indices[:, entries, None] + corners.T[:, None]
        rows = self.rows[entries].repeat(len(corners))
        return make_modified_query(columns, rows, self.features, indices.reshape(len(indices), -1))

    def accumulate(self, estimates: np.ndarray) -> np.ndarray:
        """Return the curve or surface, from the estimates of `make_query`."""
        corners = _list_corners(len(self.features))
        signs = (-1.0) ** (1 - corners).sum(axis=1)
        changes = signs @ estimates.reshape(len(self.rows), len(corners), -1)
        bin_shape = [size - 1 for size in self.point_weights.shape]
        bins, bin_count = self._get_flat_bins(), np.prod(bin_shape)
        means = [
            np.bincount(bins, np.nan_to_num(change), bin_count)
            / np.bincount(bins, ~np.isnan(change), bin_count).clip(min=1)
            for change in changes.T
        ]
        # Outputs first, so that the weights broadcast.
        effects = np.reshape(means, (len(means), *bin_shape))
        for axis in range(1, effects.ndim):
            effects = np.cumulative_sum(effects, axis=axis, include_initial=True)
        weights = self.point_weights
        if weights.ndim == 2:
            effects -= _compute_main_effect(effects, weights)[:, :, None]
            effects -= _compute_main_effect(effects.mT, weights.T)[:, None]
        effects = np.moveaxis(effects, 0, -1)
        effects = effects - np.tensordot(weights, effects, weights.ndim) / weights.sum()
        return effects.reshape(*weights.shape, *estimates.shape[1:])

    def _get_flat_bins(self) -> np.ndarray:
        bin_shape = [size - 1 for size in self.point_weights.shape]
        return np.ravel_multi_index(tuple(self.lower_indices), bin_shape)


def _list_corners(dimension: int) -> np.ndarray:
    return np.array(list(product((0, 1), repeat=dimension)))


def _compute_main_effect(surface: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the accumulated local effect of the first feature, in outputs × points × points."""
    edge_weights = weights[1:] + weights[:-1]
    totals = edge_weights.sum(axis=1).clip(min=1)
    steps = (np.diff(surface, axis=1) * edge_weights).sum(axis=2) / totals
    return np.cumulative_sum(steps, axis=1, include_initial=True)


def _locate_values(feature: Feature, schema: Schema) -> np.ndarray:
    """Return each value's index in the grid, a half between two points, or NaN outside it."""
    order = np.argsort(feature.points)
    points, values = feature.points[order], feature.values
    above = points.searchsorted(values).clip(max=len(points) - 1)
    is_on_point = points[above] == values
    if feature.column in schema.unordered_columns:
        return np.where(is_on_point, order[above], np.nan)
    is_inside = (values >= points[0]) & (values <= points[-1])
    return np.where(is_inside, above - ~is_on_point / 2, np.nan)


def _order_points(schema: Schema, columns: Columns, feature: Feature) -> Feature:
    """Sort the points, or levels by the leading component of the other columns' mean ranks."""
    points = np.unique(feature.points[~np.isnan(feature.points)])
    if len(points) < 2:
        name = schema.feature_names[feature.column]
        raise ValueError(
            f"Local effects need at least 2 grid points, but the column {name!r} has {len(points)}."
        )
    others = np.delete(np.arange(schema.column_count), feature.column)[:_ORDER_COLUMNS]
    if feature.column not in schema.unordered_columns or len(points) == 2 or not len(others):
        return replace(feature, points=points)
    rows = sample_rows(count_rows(columns), _ORDER_ROWS)
    table = to_dense(take_columns(take_rows(columns, rows), others))
    pairs = zip(np.sort(table, axis=0).T, table.T, strict=True)
    ranks = np.array([a.searchsorted(b) + a.searchsorted(b, "right") for a, b in pairs]).T
    is_member = points[:, None] == feature.values[rows]
    profiles = is_member @ (ranks - ranks.mean(axis=0)) / (1 + is_member.sum(axis=1, keepdims=True))
    scores = np.linalg.svd(profiles, full_matrices=False).U[:, 0].round(9)
    scores *= np.sign(scores[np.abs(scores).argmax()])
    return replace(feature, points=points[np.argsort(scores, kind="stable")])
