"""Selects the row and the outputs of a plot, and computes the arrays that it draws."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from weald import _core
from weald._data.validation import check_level, check_probabilities
from weald._model.groups import has_intervals
from weald._plotting.axes import format_axis_label
from weald._plotting.distributions import draw_joint, draw_marginal
from weald._utils.constraints import is_integer
from weald.results.estimate import Estimate
from weald.results.functional_errors import estimate_functional
from weald.results.responses import Responses
from weald.results.weighted_points import WeightedPoints

Output = int | str

DEFAULT_QUANTILES = (0.05, 0.95)


def plot_marginal(
    points: WeightedPoints,
    row: int,
    output: Output,
    *,
    quantiles: Sequence[float] = DEFAULT_QUANTILES,
    level: float | None = 0.95,
    ax: Any = None,
) -> Any:
    """Implement `weald.plots.plot_distribution`."""
    points, support, weights = read_row(points, row)
    column, label = resolve_output(points.responses, output)
    levels = np.atleast_1d(check_probabilities(quantiles, "quantiles"))
    level = None if level is None else check_level(level)

    def compute_marks(part: WeightedPoints) -> np.ndarray:
        quantiles = part.compute_on_grid(_core.compute_quantiles, levels)
        return np.c_[part.compute_means()[:, column], quantiles[:, column]]

    if level is not None and points.query.trees is None and has_intervals(points.model):
        (estimate, std_errors, _), _ = estimate_functional(points, compute_marks, bias_aware=True)
        marks = Estimate(estimate, std_errors, level)
    else:
        marks, level = Estimate(compute_marks(points), 0.0), None
    intervals = np.concatenate([marks.estimate, marks.lower, marks.upper])
    return draw_marginal(ax, support[:, column], weights, label, intervals, levels, level)


def plot_joint(
    points: WeightedPoints, row: int, outputs: Sequence[Output], *, ax: Any = None
) -> Any:
    """Implement `weald.plots.plot_joint`."""
    _, support, weights = read_row(points, row)
    columns, labels = resolve_outputs(points.responses, outputs, 2)
    return draw_joint(ax, support[:, columns], weights, labels)


def check_row_index(row: Any, row_count: int) -> int:
    """Return a valid, possibly negative, row index."""
    if not is_integer(row) or not -row_count <= row < row_count:
        raise ValueError(f"row must be the index of one of the {row_count} rows, got {row!r}.")
    return int(row)


def read_row(points: WeightedPoints, row: Any) -> tuple[WeightedPoints, np.ndarray, np.ndarray]:
    """Return one row's distribution, its points of positive weight, and their weights."""
    selected = points.select_rows(np.array([check_row_index(row, len(points)) % len(points)]))
    for _, support, weights in selected.iter_rows():
        return selected, support, weights
    raise ValueError(f"Row {row} has no distribution, because no tree can predict it.")


def resolve_default_output(responses: Responses, output: Any) -> Any:
    """Replace None by both of two outputs, or else by the first."""
    if output is not None:
        return output
    return (0, 1) if responses.output_count == 2 else 0


def get_output_names(responses: Responses) -> Sequence[str]:
    """Return the names of the outputs, or default ones."""
    count = responses.output_count
    return responses.names or (["y"] if count == 1 else [f"y{k}" for k in range(count)])


def resolve_output(responses: Responses, output: Any) -> tuple[int, str]:
    """Return an output's index and its label."""
    count = responses.output_count
    names = get_output_names(responses)
    index = names.index(output) if isinstance(output, str) and output in names else output
    if not is_integer(index) or not 0 <= index < count:
        raise ValueError(f"output must be one of {list(names)} or its index, got {output!r}.")
    return index, format_axis_label(names[index])


def resolve_outputs(responses: Responses, outputs: Any, count: int) -> tuple[list[int], list[str]]:
    """Return the indices and the labels of `count` different outputs."""
    labels = dict(resolve_output(responses, k) for k in (outputs if np.ndim(outputs) == 1 else ()))
    if len(labels) != count:
        raise ValueError(f"A joint plot requires two different outputs, got {outputs!r}.")
    return list(labels), list(labels.values())
