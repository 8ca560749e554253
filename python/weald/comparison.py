"""Whether two conditional distributions differ, and where."""

from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from weald import _core
from weald._data.validation import check_level
from weald._model.cache import get_cached
from weald._model.groups import (
    Statistic,
    compute_deviations,
    get_tree_groups,
    iter_replicates,
    validate_groups,
)
from weald._model.locations import attach_locations
from weald._model.serialization import make_pickle_state, read_pickle_state
from weald._plotting.density import compute_display_range
from weald._plotting.distributions import draw_witness
from weald._utils.formatting import format_table
from weald._utils.kernel import Kernel
from weald.results.distribution import ConditionalDistribution, get_weighted_points
from weald.results.distribution_plots import read_row, resolve_default_output, resolve_outputs
from weald.results.weighted_points import WeightedPoints

__all__ = ["MMDTest", "Witness", "mmd_test"]

_LINE_GRID_SIZE = 200
_MAP_GRID_SIZE = 50
_PUBLIC_FIELDS = ("statistic", "p_value", "critical_value", "level")


@dataclass(frozen=True, eq=False)
class Witness:
    """The first distribution's kernel-smoothed mass at each point, minus the second's.

    Attributes
    ----------
    points : ndarray of shape (n_points,) or (n_points, n_outputs)
        Values of the response.
    estimate, lower, upper : ndarray of shape (n_rows, n_points)
        The function, and a band that holds for all points of a row at once.
    level : float
        The band's confidence level.
    """

    points: np.ndarray
    estimate: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    level: float


@dataclass(frozen=True, eq=False, repr=False)
class MMDTest:
    """For each row, a test that two distributions are equal. Prints as a table.

    Attributes
    ----------
    statistic : ndarray of shape (n_rows,)
        The squared maximum mean discrepancy.
    p_value : ndarray of shape (n_rows,)
        At least 1 / (groups + 1).
    critical_value : ndarray of shape (n_rows,)
        The test rejects at `1 - level` where the statistic is above this.
    level : float
        The confidence level of `critical_value` and of the witness band.
    """

    statistic: np.ndarray
    p_value: np.ndarray
    critical_value: np.ndarray
    level: float
    _distributions: tuple[WeightedPoints, ...]
    _kernel: Kernel

    def witness(self, points: Any) -> Witness:
        """Find where the distributions differ: positive where the first has more mass.

        Parameters
        ----------
        points : array-like of shape (n_points,) or (n_points, n_outputs)
            Values of the response.

        Returns
        -------
        Witness
        """
        responses = self._distributions[0].responses
        grid = responses.check_points(points, None, "points")
        bands = self._compute_witness(self._distributions, grid, self.critical_value)
        return Witness(responses.restore_shape(grid), *bands, self.level)

    def plot(self, row: int = 0, output: Any = None, *, ax: Any = None) -> Any:
        """Draw one row's witness function with its band, as `weald.plots.plot_witness` does."""
        distributions, supports, row_weights = zip(
            *(read_row(distribution, row) for distribution in self._distributions), strict=True
        )
        support, weights = np.concatenate(supports), np.concatenate(row_weights) / 2
        responses = distributions[0].responses
        output = resolve_default_output(responses, output)
        is_map = np.ndim(output) > 0
        columns, labels = resolve_outputs(responses, output if is_map else [output], 1 + is_map)
        padding = self._kernel.bandwidth * self._kernel.scale[:, None] * [-1, 1]
        ranges = [compute_display_range(support[:, k], weights) + padding[k] for k in columns]
        size = _MAP_GRID_SIZE if is_map else _LINE_GRID_SIZE
        grid = np.meshgrid(*(np.linspace(low, high, size) for low, high in ranges))
        medians = np.quantile(support, 0.5, axis=0, weights=weights, method="inverted_cdf")
        points = np.tile(medians, (grid[0].size, 1))
        points[:, columns] = np.stack(grid, axis=-1).reshape(len(points), -1)
        bands = self._compute_witness(distributions, points, self.critical_value[[row]])
        values = np.reshape(bands, (3, *grid[0].shape))
        return draw_witness(ax, grid, values, labels, self.level, self.p_value[row])

    def __repr__(self) -> str:
        critical = f"critical {100 * (1 - self.level):.3g}%"
        columns = {"MMD²": self.statistic, critical: self.critical_value, "p_value": self.p_value}
        return format_table({"row": np.arange(len(self.statistic))} | columns)

    def __getstate__(self) -> dict[str, Any]:
        return make_pickle_state(
            **{name: vars(self)[name] for name in _PUBLIC_FIELDS},
            distributions=tuple(map(ConditionalDistribution, self._distributions)),
            kernel=self._kernel.to_state(),
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = read_pickle_state(self, state)
        vars(self).update(
            {name: state[name] for name in _PUBLIC_FIELDS},
            _distributions=tuple(distribution.points for distribution in state["distributions"]),
            _kernel=Kernel.from_state(state["kernel"]),
        )

    def _compute_witness(
        self, distributions: tuple[WeightedPoints, ...], grid: np.ndarray, critical: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the witness function and its two bounds, each as rows × grid points."""
        kernel, estimate = self._kernel, np.zeros((len(critical), len(grid)))
        grid = kernel.standardizer.apply(grid)
        for sign, points in zip((1, -1), distributions, strict=True):
            estimate += sign * _average_kernel(points, kernel, grid)
        # The kernel is 1 on its diagonal, so no value of a function exceeds its norm.
        margin = np.sqrt(critical)[:, None]
        return estimate, estimate - margin, estimate + margin


def mmd_test(
    first: ConditionalDistribution,
    second: ConditionalDistribution,
    *,
    level: float = 0.95,
    bandwidth: float | None = None,
) -> MMDTest:
    """Test, row by row, whether two conditional distributions are equal.

    They may come from forests of independent samples, such as the treated and the controls, or
    from one forest, such as at two sets of rows. The null distribution comes from the half-sample
    groups (Näf, Emmenegger, Bühlmann and Meinshausen 2023), with tree noise removed.

    If an output is centered in only one of them, the test rejects only where they also differ with
    that output centered in neither.

    Parameters
    ----------
    first, second : ConditionalDistribution
        With equally many rows and the same outputs, from forests with half-sample groups.
    level : float, default=0.95
        The confidence level of the critical value and of the witness band.
    bandwidth : float, default=None
        The Gaussian kernel's length scale, in standard deviations of the pooled responses without
        their outliers. None takes their median distance.

    Returns
    -------
    MMDTest
    """
    level = check_level(level)
    distributions = get_weighted_points(first, "first"), get_weighted_points(second, "second")
    _validate_comparable(*distributions)
    kernel = _get_kernel(*distributions, bandwidth)
    embeddings, replicates = [], []
    for points in distributions:
        embed = _make_embedding(points, kernel)
        query = points.query
        if points.is_shifted:
            query = attach_locations(points.model, query, points.context)
        embeddings.append(embed(query))
        replicates.append(iter_replicates(points.model, query, embed, points.context))
    difference = embeddings[0] - embeddings[1]
    # Pairing groups by index keeps their dependence if they share a half-sample.
    squared_norms = [
        _compute_squared_norms(compute_deviations(a[0] - b[0], a[1] - b[1], difference))
        for a, b in zip(*replicates, strict=False)
    ]
    statistic = _compute_squared_norms(difference)
    null_draws = _rescale_null_draws(*np.swapaxes(squared_norms, 0, 1))
    null_draws *= max(_compute_variance_inflation(points) for points in distributions)
    if (aligned := _align_centering(*distributions)) != distributions:
        # Centering changes a distribution by itself, so a difference must also exist without it.
        a, b = (_make_embedding(points, kernel)(points.query) for points in aligned)
        allowance = (np.sqrt(statistic) - np.sqrt(_compute_squared_norms(a - b))).clip(min=0)
        null_draws = (np.sqrt(null_draws) + allowance) ** 2
    p_value, critical_value = _compare_with_null(statistic, null_draws, level)
    return MMDTest(statistic, p_value, critical_value, level, distributions, kernel)


def _validate_comparable(first: WeightedPoints, second: WeightedPoints) -> None:
    if len(first) != len(second):
        raise ValueError(f"first has {len(first)} rows, but second has {len(second)}.")
    a, b = first.responses, second.responses
    if a.output_count != b.output_count:
        raise ValueError(f"first has {a.output_count} outputs, but second has {b.output_count}.")
    if a.output_count > 1 and a.names and b.names and a.names != b.names:
        raise ValueError(f"first has the outputs {a.names}, but second has {b.names}.")
    validate_groups(first.model)
    validate_groups(second.model)


def _get_kernel(first: WeightedPoints, second: WeightedPoints, bandwidth: float | None) -> Kernel:
    """Return the kernel of the pooled responses. Each `first` keeps its last one."""
    last: WeakKeyDictionary[object, tuple[float | None, Kernel]] = get_cached(
        first.cache_owner, "kernel", WeakKeyDictionary
    )
    entry = last.get(second.cache_owner)
    if entry is None or (type(entry[0]), entry[0]) != (type(bandwidth), bandwidth):
        samples = [points.responses.matrix[points.model.kept_mask] for points in (first, second)]
        kernel = Kernel.fit(samples, bandwidth)
        if first.is_shifted or second.is_shifted:
            # Each row and replicate evaluates it at its own points.
            kernel = kernel.reduce_landmarks()
        last.clear()
        last[second.cache_owner] = entry = bandwidth, kernel
    return entry[1]


def _get_feature_index(points: WeightedPoints, kernel: Kernel) -> _core.ResponseIndex:
    """Return the features of all training responses. Only those of the last kernel are kept."""
    last: dict[Kernel, _core.ResponseIndex] = get_cached(points.cache_owner, "features", dict)
    if (index := last.get(kernel)) is None:
        last.clear()
        features = kernel.compute_features(points.responses.matrix)
        last[kernel] = index = _core.ResponseIndex(points.model, features)
    return index


def _align_centering(*distributions: WeightedPoints) -> tuple[WeightedPoints, ...]:
    """Return two distributions with only those outputs centered that both center."""
    first, second = masks = [points.shifted_mask for points in distributions]
    # Transformations may start from different outputs.
    common = first & second if len(first) == len(second) else first.any() & second.any()
    return tuple(
        points.restrict_centering(mask & common) if (mask & ~common).any() else points
        for points, mask in zip(distributions, masks, strict=True)
    )


def _make_embedding(points: WeightedPoints, kernel: Kernel) -> Statistic:
    """Return a function that computes the mean features of the distributions of a query."""
    if not points.is_shifted:
        features = _get_feature_index(points, kernel)
        return lambda query: _core.compute_means(points.model, query, features, points.context)

    def compute_embeddings(query: _core.Query) -> np.ndarray:
        means = _average_kernel(replace(points, query=query), kernel, kernel.landmarks)
        # Unlike a matrix product, it rounds a row the same way in every batch.
        return np.einsum("ij,jk->ik", means, kernel.axes)

    return compute_embeddings


def _average_kernel(points: WeightedPoints, kernel: Kernel, grid: np.ndarray) -> np.ndarray:
    """Return each row's mean kernel value at each standardized grid point."""

    def collect(part: WeightedPoints, _: object) -> np.ndarray:
        return _core.compute_kernel_means(
            *part.core_arguments, kernel.standardizer, kernel.bandwidth, grid, points.context
        )

    return points.run_collector(collect, (len(grid),))


def _compute_squared_norms(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", vectors, vectors)


def _rescale_null_draws(draws: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Rescale the draws, groups × rows, so that their mean is the little-bag variance."""
    group_counts = np.count_nonzero(~np.isnan(draws), axis=0)
    total = np.nansum(draws, axis=0)
    variance = _core.compute_replicate_variance(total, np.nansum(noise, axis=0), group_counts)
    return draws / np.where(total > 0, total, 1) * group_counts * variance


def _compute_variance_inflation(points: WeightedPoints) -> float:
    """Return the variance of Student's t for a location, whose error comes from its few chains."""
    if not points.is_shifted:
        return 1
    degrees_of_freedom = max(3, len(get_tree_groups(points.model.components[1])) - 1)
    return degrees_of_freedom / (degrees_of_freedom - 2)


def _compare_with_null(
    statistic: np.ndarray, draws: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the p-values and the critical values, from null draws that are NaN where unusable."""
    counts = np.count_nonzero(~np.isnan(draws), axis=0)
    p_value = (1 + np.count_nonzero(draws >= statistic, axis=0)) / (counts + 1)
    rank = np.ceil(level * (counts + 1) - 1e-9).astype(int).clip(min=1)
    ordered = np.take_along_axis(np.sort(draws, axis=0), np.minimum(rank, len(draws))[None] - 1, 0)
    critical = np.where(rank <= counts, ordered[0], np.inf)
    return np.where(counts > 1, p_value, np.nan), np.where(counts > 1, critical, np.nan)
