"""The half-sample groups of a model's trees, and replicates of a statistic on them."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from weald import _core
from weald._model.capabilities import Capability, CapabilityError
from weald._model.locations import iter_sampled_queries
from weald._model.queries import select_trees
from weald._utils.warnings import warn

#: Returns an array of a fixed shape, with NaN where none of the query's trees can predict.
type Statistic = Callable[[_core.Query], np.ndarray]

_MIN_GROUPS = 10
_RECOMMENDED_GROUPS = 50


def has_intervals(model: _core.Model) -> bool:
    """Return whether the model has enough groups for standard errors."""
    has_groups = Capability.STANDARD_ERRORS in model.capabilities
    return has_groups and model.tree_count >= _MIN_GROUPS * model.group_size


def validate_groups(model: _core.Model, estimator_name: str = "forest") -> None:
    """Raise unless the model has standard errors, and warn if they are imprecise."""
    if reason := model.explain_missing(Capability.STANDARD_ERRORS):
        raise CapabilityError(
            f"Standard errors are not available for this {estimator_name}: {reason}. They need an "
            "honest forest with ci_group_size of at least 2, max_samples below 1 and no bootstrap."
        )
    group_count = model.tree_count // model.group_size
    min_tree_count = _RECOMMENDED_GROUPS * model.group_size
    advice = f"Refit with n_estimators of at least {min_tree_count}, preferably 2000."
    if group_count < _MIN_GROUPS:
        raise CapabilityError(
            f"{group_count} groups of trees are too few for standard errors, which need "
            f"{_MIN_GROUPS}. {advice}"
        )
    if group_count < _RECOMMENDED_GROUPS:
        warn(f"Standard errors from {group_count} groups of trees are rough. {advice}")


def get_tree_groups(model: _core.Model) -> list[np.ndarray]:
    """Return the tree indices of each group."""
    starts = np.flatnonzero(np.diff(model.tree_groups)) + 1
    return np.split(np.arange(model.tree_count, dtype=np.uint32), starts)


def get_group_halves(model: _core.Model) -> list[tuple[np.ndarray, np.ndarray]]:
    """Split each group's trees in two. The halves share their rows, but not their tree noise."""
    return [(trees[::2], trees[1::2]) for trees in get_tree_groups(model) if len(trees) > 1]


def iter_replicates(
    model: _core.Model, query: _core.Query, statistic: Statistic, context: _core.Context
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the statistic on both halves of each group, varying as it does on half-samples."""
    if (scale := model.error_scale) > 1:
        statistic = partial(_scale_deviation, statistic, statistic(query), scale)
    queries = iter_sampled_queries(model, query, scale, context)
    for (first, second), part in zip(get_group_halves(model), queries, strict=False):
        yield statistic(select_trees(part, first)), statistic(select_trees(part, second))


def compute_deviations(first: np.ndarray, second: np.ndarray, estimate: np.ndarray) -> np.ndarray:
    """Return a group's deviation from the estimate, and a draw of its within-group noise."""
    with np.errstate(invalid="ignore"):
        return np.stack([first / 2 + second / 2 - estimate, first / 2 - second / 2])


def estimate_with_std_error(
    model: _core.Model, query: _core.Query, statistic: Statistic, context: _core.Context
) -> tuple[np.ndarray, np.ndarray]:
    """Return `statistic(query)` and its standard errors, for a model that has groups."""
    estimate = statistic(query)
    replicates = iter_replicates(model, query, statistic, context)
    return estimate, _core.compute_replicate_std_errors(estimate, replicates)


def _scale_deviation(
    statistic: Statistic, estimate: np.ndarray, scale: float, query: _core.Query
) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        return estimate + scale * (statistic(query) - estimate)
