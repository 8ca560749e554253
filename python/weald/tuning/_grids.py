"""The values that tuning may give to each parameter."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from weald import _core
from weald._data.training_data import TrainingData
from weald._model.backend import Options
from weald._utils.constraints import ParameterError
from weald._utils.runtime import make_context
from weald.forests.base import BaseForest
from weald.forests.honest import HonestForest
from weald.forests.kernel_parameters import KernelMixin

_SPLIT_SIZES = (2, 6, 16, 40, 100, 250, 600, 1500, 4000, 10_000)
_LEAF_SIZES = (1, 3, 8, 20, 50, 125, 300, 750, 2000, 5000)
_SUBSAMPLE_FRACTIONS = (0.1, 0.25, 0.5, 0.8)
_BOOTSTRAP_FRACTIONS = (0.1, 0.25, 0.5, 1.0)
_PROJECTION_KINDS = ("sparse", "both", "ridge")
_COLUMN_FACTORS = (1 / 9, 1 / 3, 0.6, 3)
#: The split samples of a tree over its `min_samples_split`, below which it is too coarse.
_MIN_SAMPLE_TO_NODE_RATIO = 8


@dataclass(frozen=True)
class ParameterGrid:
    """A parameter's values in ascending order."""

    values: tuple[Any, ...]
    #: The index of the forest's own value, or of the nearest that is allowed.
    start_index: int = 0
    #: The indices that the first round crosses with those of the other grids.
    initial_indices: tuple[int, ...] = ()
    #: Whether the second value takes away capabilities, so that the search itself does not try it.
    is_optional: bool = False


def make_grids(
    forest: BaseForest,
    data: TrainingData,
    names: Sequence[str] | None,
    keep_intervals: bool,
    can_center: bool,
    can_project: bool,
) -> dict[str, ParameterGrid]:
    """Return a grid for each parameter in `names`, or for all that can be tuned."""
    parameters, options = forest.get_params(deep=False), forest.make_options(data)
    fraction = _get_sample_fraction(options, data)
    standard_fractions = _BOOTSTRAP_FRACTIONS if forest.bootstrap else _SUBSAMPLE_FRACTIONS
    samples: dict[float, Any] = {f: f for f in standard_fractions}
    if forest.bootstrap and data.weights is not None:
        # A float would be a fraction of the total weight.
        samples = {f: math.ceil(f * data.unit_count) for f in samples}
    # Larger samples leave too few rows out of bag, and groups limit a count to half of the rows.
    is_limited = options.get("count") and _core.resolve_group_size(options) > 1
    if fraction <= (0.5 if is_limited else max(samples)):
        samples[fraction] = fraction if forest.max_samples == "auto" else forest.max_samples

    column_count = options.get("columns_per_tree") or data.schema.column_count
    candidate_count = _count_candidates(options, column_count)
    counts = (min(column_count, max(1, round(f * candidate_count))) for f in _COLUMN_FACTORS)
    features: dict[float, Any] = {c: c for c in counts} | {candidate_count: forest.max_features}

    is_honest = "honesty" in parameters
    size_name = "min_samples_split" if is_honest else "min_samples_leaf"
    size, standard_sizes = options[size_name], _SPLIT_SIZES if is_honest else _LEAF_SIZES
    max_size = max(standard_sizes[3], data.kept_count / 16)
    sizes: dict[float, Any] = {k: k for k in standard_sizes if k <= max_size}
    sizes[size] = size if parameters[size_name] == "auto" else parameters[size_name]

    if keep_intervals:
        if not options["honesty"] or forest.bootstrap or fraction > 0.5:
            raise ParameterError(
                "keep_intervals needs an honest forest with max_samples of at most 0.5 and no "
                f"bootstrap, got a {type(forest).__name__} with honesty={options['honesty']}, "
                f"max_samples={forest.max_samples} and bootstrap={forest.bootstrap}."
            )
        # Smoothing bias widens intervals, so no setting may smooth more than the forest's own.
        sizes = {k: value for k, value in sizes.items() if k <= size}
        features = {c: value for c, value in features.items() if c >= candidate_count}
        samples = {f: value for f, value in samples.items() if fraction <= f <= 0.5}
    grids = {
        size_name: _make_grid(sizes, size, initial_keys=standard_sizes[1:4:2]),
        "max_features": _make_grid(features, candidate_count),
        "max_samples": _make_grid(samples, fraction),
    }
    if is_honest:
        choices = {1.0: True} if keep_intervals else {0.0: False, 1.0: True}
        grids["honesty"] = _make_grid(choices, options["honesty"], initial_keys=(0, 1))
    if "projections" in parameters and (names is None or "projections" in names):
        grids["projections"] = _make_projection_grid(
            parameters["projections"], data, can_project and not keep_intervals
        )
    if "centering" in parameters:
        # The last axis, so that the first round scores each pilot both ways in turn.
        modes = {1.0: parameters["centering"]}
        if can_center and not keep_intervals:
            modes[0.0] = False
        grids["centering"] = _make_grid(modes, 1, initial_keys=(0, 1))
    for name in names or ():
        if name not in list(grids):
            raise ParameterError(f"tune can only name {', '.join(grids)}, got {name!r}.")
    return {name: grid for name, grid in grids.items() if names is None or name in names}


def has_fine_trees(forest: BaseForest, data: TrainingData, settings: Mapping[str, Any]) -> bool:
    """Return whether `settings` leave a tree several splits, or nodes no larger than `forest`'s."""
    options = clone(forest).set_params(**settings).make_options(data)
    split_fraction = options["honesty_fraction"] if options["honesty"] else 1
    sample_count = data.kept_count * _get_sample_fraction(options, data) * split_fraction
    own_size = forest.make_options(data)["min_samples_split"]
    return options["min_samples_split"] <= max(own_size, sample_count / _MIN_SAMPLE_TO_NODE_RATIO)


def select_group_size(forest: HonestForest, tuned: HonestForest, data: TrainingData) -> int:
    """Return the `ci_group_size` with which `tuned` has standard errors if `forest` has them."""
    size = _core.resolve_group_size(forest.make_options(data))
    options, column_count = tuned.make_options(data), data.schema.column_count
    has_random_trees = (
        tuned.honesty
        or _count_candidates(options, column_count) < column_count
        or (isinstance(tuned, KernelMixin) and getattr(tuned, "criterion", "mmd") == "mmd")
    )
    # Otherwise the trees of a group differ only by ties, so a large group would waste them.
    return size if has_random_trees or forest.ci_group_size != "auto" else min(size, 2)


def _make_projection_grid(kind: str | None, data: TrainingData, can_project: bool) -> ParameterGrid:
    if kind is not None:
        return ParameterGrid(_PROJECTION_KINDS, _PROJECTION_KINDS.index(kind))
    # Projections need two numeric columns, and are slow on a table of mostly zeros.
    can_project &= data.schema.column_count - len(data.schema.unordered_columns) > 1
    if can_project and not data.get_training_set(make_context()).is_sparse:
        return ParameterGrid((None, "both"), is_optional=True)
    return ParameterGrid((None,))


def _get_sample_fraction(options: Options, data: TrainingData) -> float:
    return options["count"] / data.unit_count if options.get("count") else options["fraction"]


def _count_candidates(options: Options, column_count: int) -> int:
    automatic_count = min(column_count, _core.resolve_candidate_count(column_count))
    return options["columns_per_node"] or automatic_count


def _make_grid(
    values: Mapping[float, Any], start_key: float, initial_keys: tuple[float, ...] = ()
) -> ParameterGrid:
    """Sort the parameter values by their keys, which are the numbers that they resolve to."""
    keys = sorted(values)
    return ParameterGrid(
        tuple(values[key] for key in keys),
        int(np.argmin([abs(key - start_key) for key in keys])),
        tuple(index for index, key in enumerate(keys) if key in initial_keys),
    )
