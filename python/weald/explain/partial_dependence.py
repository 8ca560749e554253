"""Partial dependence (Friedman 2001), and the curves of single rows (Goldstein et al. 2015)."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from weald import _core
from weald._data.table import Columns, count_rows, read_queries, take_rows
from weald._model.estimator import ForestEstimator, get_fitted_forest
from weald._utils.batching import iter_slices, sample_rows
from weald._utils.constraints import BOOLEAN, NONE, IntRange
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

_MIN_ERROR_ROWS = 10


def compute_partial_dependence(
    forest: ForestEstimator,
    X: Any,
    features: Any,
    functional: Functional | None = None,
    *,
    time: float | None = None,
    grid: Any = None,
    individual: bool = False,
    level: float | None = 0.95,
    max_rows: int | None = 1000,
) -> Dependence:
    """Average the estimates of the rows of X, with one or two columns set to each grid point.

    Where a column is strongly correlated with others, the modified rows are unlike any real ones.
    `compute_accumulated_local_effects` avoids that.

    Parameters
    ----------
    forest : estimator
        Any fitted forest.
    X : table of shape (n_rows, n_features)
        The rows to average over, usually the training table. It gives the grid and the rug.
    features : str, int or a pair of them
        One column for a curve, or two for a surface, by name or by index.
    functional : callable, default=None
        Takes a `ConditionalDistribution`, and returns an array with its rows first, as
        ``lambda d: d.quantile(0.9)`` does. None selects `predict`, or else `predict_proba`.
    time : float, default=None
        For a survival forest: use the probability of surviving beyond this time.
    grid : int or array-like, or a pair of them, default=None
        The most points, or the points themselves, for each feature. By default a curve has 30 and
        a surface 15 by 15. They are quantiles from 1% to 99% or the most frequent levels, followed
        by NaN if the column has missing values.
    individual : bool, default=False
        Also return each row's own curve (ICE).
    level : float or None, default=0.95
        The level of the pointwise confidence band of a forest with half-sample groups. None skips
        the band, which takes most of the time.
    max_rows : int or None, default=1000
        Means, class probabilities and effects are exact on all rows of X. Any other quantity needs
        a prediction for each row and point, and uses a fixed random sample of this many rows.

    Returns
    -------
    Dependence

    Examples
    --------
    >>> X = np.random.default_rng(0).integers(3, size=(300, 2))
    >>> forest = weald.RandomForestRegressor(20, random_state=0).fit(X, 10 * X[:, 0])
    >>> weald.compute_partial_dependence(forest, X, 0).values
    array([ 0., 10., 20.])
    """
    BOOLEAN.check("individual", individual)
    (IntRange(1) | NONE).check("max_rows", max_rows)
    fitted = get_fitted_forest(forest)
    estimand = CurveEstimand(fitted, functional, time)
    has_errors = estimand.has_errors(level)
    columns = read_queries(X, fitted.schema, fitted.estimator_name)
    selected = read_features(fitted.schema, columns, features, grid, is_accumulated=False)
    grid_shape = tuple(len(feature.points) for feature in selected)
    is_native = estimand.is_estimate and _core.has_grid_estimates(fitted.model, False)
    rows = sample_rows(count_rows(columns), None if is_native else max_rows)
    curves = None
    if is_native and not individual and _core.has_grid_estimates(fitted.model, True):
        means = _estimate_natively(estimand, columns, selected, is_average=True)[0]
    else:
        batches = _iter_row_curves(estimand, columns, rows, selected, is_native)
        curves = np.concatenate(list(batches)) if individual else None
        means = _average_rows([curves] if curves is not None else batches)
    quantity = estimand.describe_quantity(means.shape[1:])
    shape = (*grid_shape, *quantity.shape)
    std_error = None
    if has_errors:
        error_rows = sample_rows(
            count_rows(columns), max(_MIN_ERROR_ROWS, ERROR_QUERY_SIZE // len(means))
        )
        std_error = estimand.compute_errors(
            _make_grid_query(columns, error_rows, selected),
            lambda values: values.reshape(len(error_rows), *shape).mean(axis=0),
        )
    return Dependence(
        means.reshape(shape),
        std_error,
        level if has_errors else None,
        None if curves is None else curves.reshape(len(rows), *shape),
        None if curves is None else rows,
        tuple(feature.describe_axis(fitted.schema) for feature in selected),
        quantity,
        estimand.get_bounds(),
        "mean",
    )


def _iter_row_curves(
    estimand: CurveEstimand,
    columns: Columns,
    rows: np.ndarray,
    features: Sequence[Feature],
    is_native: bool,
) -> Iterator[np.ndarray]:
    """Yield rows × cells × outputs for batches of the rows."""
    model = estimand.fitted.model
    cell_count = math.prod(len(feature.points) for feature in features)
    cell_size = model.output_count + (0 if is_native else count_row_cells(columns))
    for batch in iter_slices(len(rows), BATCH_VALUES // (cell_count * cell_size)):
        if is_native:
            yield _estimate_natively(estimand, take_rows(columns, batch), features, False)
        else:
            values = estimand.evaluate(_make_grid_query(columns, rows[batch], features))
            yield values.reshape(len(values) // cell_count, cell_count, *values.shape[1:])


def _estimate_natively(
    estimand: CurveEstimand, columns: Columns, features: Sequence[Feature], is_average: bool
) -> np.ndarray:
    fitted = estimand.fitted
    axes = [(feature.column, feature.points) for feature in features]
    return _core.compute_grid_estimates(
        fitted.model, _core.Query(columns), axes, is_average, fitted.context
    )


def _average_rows(batches: Any) -> np.ndarray:
    """Skip the rows that have no estimate at a point, such as an effect without both arms."""
    sums = counts = 0
    for batch in batches:
        sums += np.nansum(batch, axis=0)
        counts += np.count_nonzero(~np.isnan(batch), axis=0)
    return sums / np.where(counts, counts, np.nan)


def _make_grid_query(
    columns: Columns, rows: np.ndarray, features: Sequence[Feature]
) -> _core.Query:
    """Return the query with all cells of the first row, then those of the second, and so on."""
    indices = np.indices((len(rows), *(len(feature.points) for feature in features)))
    row_indices, *point_indices = indices.reshape(len(indices), -1)
    return make_modified_query(columns, rows[row_indices], features, point_indices)
