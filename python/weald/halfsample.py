"""Confidence intervals from one fitted forest, by its half-sample groups of trees.

Each group of trees sees one random half of the rows, so an estimate varies between groups as it
would between data sets (Näf, Emmenegger, Bühlmann and Meinshausen 2023). It also varies because a
group has few trees. Splitting each group in two measures that noise, which is then subtracted.
The estimates of a row's neighbours then give the allowance for smoothing bias.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from weald import _core
from weald._data.validation import check_level
from weald._model.error_array import UNBOUNDED, ErrorArray
from weald._model.estimator import ForestEstimator, get_fitted_forest
from weald._model.fitted_forest import FittedForest
from weald._model.groups import (
    compute_deviations,
    get_group_halves,
    get_tree_groups,
    iter_replicates,
    validate_groups,
)
from weald._model.locations import is_centered
from weald._model.queries import select_trees
from weald._model.smoothing_bias import add_bias, iter_neighbor_deviations
from weald.results.distribution import ConditionalDistribution, make_distribution
from weald.results.ellipsoid import Ellipsoid, diagonalize_jointly
from weald.results.estimate import Estimate
from weald.results.functional import Functional, bind_functional
from weald.results.functional_bounds import infer_bounds
from weald.results.functional_errors import estimate_functional
from weald.results.location_bias import iter_location_biases
from weald.results.weighted_points import WeightedPoints

__all__ = ["Ellipsoid", "confidence_ellipsoid", "confidence_interval", "group_distributions"]


def confidence_interval(
    forest: ForestEstimator,
    X: Any,
    functional: Functional | None = None,
    *,
    level: float = 0.95,
    oob: bool = False,
    bias_aware: bool = True,
) -> Estimate:
    """Estimate a quantity for each row, with its standard error and confidence interval.

    The interval allows for the randomness of the training sample and for smoothing bias. That of a
    probability or a correlation is clipped to its bounds.

    Parameters
    ----------
    forest : honest forest
        Fitted with half-sample groups, as it is by default.
    X : table of shape (n_rows, n_features)
        Query rows.
    functional : callable, default=None
        Takes the `ConditionalDistribution` of all rows, and returns an array with the rows first.
        It is called for the whole forest, for many subsets of its trees and for neighbours of the
        rows. None selects what the forest's `predict` estimates. That quantity has the same
        standard error either way.
    level : float, default=0.95
        The confidence level of each interval.
    oob : bool, default=False
        X is the training table, and each row uses only the trees that did not draw it.
    bias_aware : bool, default=True
        Include smoothing bias in the standard errors. False gives the sampling error alone.

    Returns
    -------
    Estimate
        In the shape of the functional's result.

    Examples
    --------
    >>> X, y = np.random.default_rng(0).normal(size=(2, 500, 1))
    >>> forest = weald.DistributionalForest(random_state=0).fit(X, y[:, 0])
    >>> weald.confidence_interval(forest, X[:3], lambda d: d.quantile([0.05, 0.95])).lower.shape
    (3, 2)
    """
    level = check_level(level)
    fitted, query = _read_query(forest, X, oob)
    if functional is None:
        return Estimate(*fitted.predict_with_std_error(query, bias_aware), level)
    points, evaluate = bind_functional(fitted, query, functional)
    fitted.validate_std_errors(bias_aware)
    (estimate, std_errors, sampling_errors), bounds = estimate_functional(
        points,
        lambda part: evaluate(ConditionalDistribution(part)),
        bias_aware,
        lambda: infer_bounds(points, evaluate),
    )
    if bounds is None:
        shape = len(query), *fitted.estimate_shape
        lower, upper = (
            np.broadcast_to(bound, shape).reshape(estimate.shape)
            for bound in fitted.estimate_bounds
        )
        bounds = lower, upper
    errors = ErrorArray.from_parts(std_errors, sampling_errors, bounds)
    return Estimate(estimate, errors, level)


def confidence_ellipsoid(
    forest: ForestEstimator,
    X: Any,
    functional: Functional | None = None,
    *,
    level: float = 0.95,
    oob: bool = False,
    bias_aware: bool = True,
) -> Ellipsoid:
    """Estimate a vector for each row, with its covariance and its joint confidence region.

    Parameters
    ----------
    forest, X, functional, level, oob, bias_aware
        As for `confidence_interval`. Each row's result is flattened to a vector, which may have
        at most half as many entries as the forest has groups.

    Returns
    -------
    Ellipsoid
    """
    level = check_level(level)
    fitted, query = _read_query(forest, X, oob)
    if functional is None and is_centered(fitted.model):
        functional = ConditionalDistribution.mean
    if functional is not None:
        points, evaluate = bind_functional(fitted, query, functional)
        query = points.query
    fitted.validate_std_errors(bias_aware)

    def evaluate_vectors(part: WeightedPoints) -> np.ndarray:
        values = evaluate(ConditionalDistribution(part))
        return values.reshape(len(values), math.prod(values.shape[1:]))

    def compute_vectors(part: _core.Query) -> np.ndarray:
        if functional is None:
            return fitted.predict_matrix(part)
        return evaluate_vectors(replace(points, query=part))

    estimate = compute_vectors(query)
    row_count, width = estimate.shape
    if 2 * width > (group_count := len(get_group_halves(fitted.model))):
        raise ValueError(
            f"functional returns {width} values per row, but {group_count} groups of trees support "
            f"a covariance of at most {group_count // 2}. Return fewer, or refit with more groups."
        )
    group_counts, sums = np.zeros((row_count, 1)), np.zeros((2, row_count, width, width))
    for first, second in iter_replicates(fitted.model, query, compute_vectors, fitted.context):
        deviations = compute_deviations(first, second, estimate)
        is_usable = np.isfinite(deviations[0]).all(axis=1, keepdims=True)
        group_counts += is_usable
        deviations = np.where(is_usable, deviations, 0)
        sums += np.einsum("...j,...k->...jk", deviations, deviations)
    covariances = _compute_covariances(sums[0], sums[1], group_counts)
    if bias_aware:
        arguments = fitted.model, query, compute_vectors, estimate, fitted.context
        neighbors = np.stack(list(iter_neighbor_deviations(*arguments)), axis=1)
        covariances = _add_bias_to_covariances(fitted, covariances, neighbors)
    if bias_aware and functional is not None:
        for bias in iter_location_biases(points, evaluate_vectors, UNBOUNDED):
            covariances += np.einsum("ij,ik->ijk", bias, bias)
    return Ellipsoid(estimate, covariances, level)


def group_distributions(
    forest: ForestEstimator, X: Any, *, oob: bool = False
) -> list[ConditionalDistribution]:
    """Estimate the distributions from each half-sample group of trees on its own.

    Their `weights` are the per-group weights. They include tree noise, so their variation
    overstates the standard error.

    Parameters
    ----------
    forest : honest forest
        Fitted with half-sample groups, as it is by default.
    X : table of shape (n_rows, n_features)
        Query rows.
    oob : bool, default=False
        X is the training table. A row then has no weights in a group that drew it.

    Returns
    -------
    list of ConditionalDistribution
        One for each group.
    """
    fitted, query = _read_query(forest, X, oob)
    points = make_distribution(fitted, query).points
    validate_groups(fitted.model, fitted.estimator_name)
    queries = (select_trees(points.query, trees) for trees in get_tree_groups(fitted.model))
    return [ConditionalDistribution(replace(points, query=query)) for query in queries]


def _compute_covariances(
    between: np.ndarray, noise: np.ndarray, group_counts: np.ndarray
) -> np.ndarray:
    """Apply the little-bag variance along the axes that make both sums over groups diagonal."""
    fractions, basis, _ = diagonalize_jointly(between, noise)
    variances = _core.compute_replicate_variance(fractions, 1 - fractions, group_counts)
    return basis * variances[:, None] @ basis.mT


def _add_bias_to_covariances(
    fitted: FittedForest, covariances: np.ndarray, deviations: np.ndarray
) -> np.ndarray:
    """Add the bias along the axes on which neither the errors nor the deviations are correlated.

    `deviations` is rows × neighbours × entries.
    """
    is_usable = np.isfinite(deviations).all(axis=2, keepdims=True)
    deviations = np.where(is_usable, deviations, 0)
    moments = deviations.mT @ deviations / deviations.shape[1]
    fractions, basis, inverse = diagonalize_jointly(covariances, moments)
    coordinates = np.where(is_usable, deviations @ inverse.mT, np.nan).swapaxes(0, 1)
    std_errors = add_bias(fitted.model, np.sqrt(fractions), coordinates, fitted.context)
    return covariances + basis * (std_errors**2 - fractions).clip(min=0)[:, None] @ basis.mT


def _read_query(forest: ForestEstimator, X: Any, oob: bool) -> tuple[FittedForest, _core.Query]:
    fitted = get_fitted_forest(forest)
    return fitted, fitted.make_oob_query(X) if oob else fitted.make_query(X)
