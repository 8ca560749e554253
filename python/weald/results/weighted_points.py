"""The computations behind a `ConditionalDistribution`, which intervals, tests and plots share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from weald import _core
from weald._model.cache import get_cached
from weald._model.capabilities import Capability, CapabilityError
from weald._model.queries import replace_locations, select_rows
from weald._utils.batching import iter_slices
from weald._utils.scaling import compute_scale
from weald.results.point_block import PointBlock
from weald.results.responses import Responses
from weald.results.transformation import Transformation

type Rows = slice | np.ndarray

# Bounds the temporary arrays of the functionals that work block by block.
_BLOCK_CELLS = 2**22
# The temporary values for each coordinate of a point that is shifted, transformed and sorted.
_CELLS_PER_COORDINATE = 8
# Bounds the time of one NumPy call in `draw_samples`, because Ctrl-C is handled only between calls.
_DRAWS_PER_CALL = 2**18


@dataclass(frozen=True, eq=False)
class WeightedPoints:
    """A discrete distribution for each query row.

    The points are the responses or, for a centered or residual model, its residuals after a shift
    by the row's location. Arguments are already validated, and results always have an output axis.
    """

    model: _core.Model
    query: _core.Query
    responses: Responses
    context: _core.Context

    def __len__(self) -> int:
        return len(self.query)

    def select_rows(self, rows: np.ndarray) -> WeightedPoints:
        """Return the distributions of the given row indices."""
        return replace(self, query=select_rows(self.query, rows))

    @property
    def cache_owner(self) -> object:
        """What determines the points of all queries, for `get_cached`."""
        return self.model if self.responses.is_model_targets else self.responses

    @property
    def core_arguments(self) -> tuple[_core.Model, _core.Query, _core.ResponseIndex | None]:
        """The first arguments of a collector of the core, which applies no transformation."""
        return self.model, self.query, self.responses.get_index(self.model)

    @property
    def is_shifted(self) -> bool:
        """Whether the points differ from row to row, and so from `responses.matrix`."""
        responses = self.responses
        if responses.is_model_targets:
            return bool(self.model.components)
        return responses.transformation is not None

    @property
    def shifted_mask(self) -> np.ndarray:
        """Whether each of the model's outputs is shifted, before any transformation."""
        all_outputs = np.ones(self.model.targets.shape[1])
        mask = np.array(self.model.parameters.get("is_centered", all_outputs), dtype=bool)
        return mask & self.is_shifted

    def remove_centering(self) -> WeightedPoints:
        """Return a centered model's distributions without their shift."""
        plain = get_cached(self.model, "plain", lambda: self.model.components[0])
        responses = self.responses
        if responses.transformation is not None:
            responses = get_cached(
                responses, "plain", lambda: replace(self.responses, transformation=None)
            )
        return WeightedPoints(plain, replace_locations(self.query, None), responses, self.context)

    def restrict_centering(self, mask: np.ndarray) -> WeightedPoints:
        """Return a centered model's distributions with only the outputs in `mask` still shifted."""
        if not mask.any():
            return self.remove_centering()
        (plain, location), flags = self.model.components, mask.astype(int).tolist()
        model = get_cached(
            self.model,
            tuple(flags),
            lambda: _core.make_centered(plain, location, flags, self.context),
        )
        return WeightedPoints(
            model, replace_locations(self.query, None), self.responses, self.context
        )

    def require_forest_weights(self, operation: str) -> None:
        """Raise unless the weights estimate the distribution of the training responses."""
        if reason := self.model.explain_missing(Capability.WEIGHTS):
            raise CapabilityError(
                f"{operation} is not available for this distribution: {reason}. Use functional or "
                "sample, or fit a DistributionalForest."
            )

    def transform(self, function: Callable[[np.ndarray], Any]) -> WeightedPoints:
        """Return the distributions of a function of the points."""
        source, targets = self.responses, self.model.targets
        responses = Responses.from_result(function(source.values), self.model.row_count)
        if self.is_shifted:
            transformation = Transformation(function, source.is_1d, source.transformation)
            if not transformation.is_row_wise(source.matrix, responses.matrix):
                self.require_forest_weights(
                    "transform with an f whose value for one response depends on the other rows"
                )
            elif not transformation.ignores_outputs(targets, responses.matrix, self.shifted_mask):
                responses = replace(responses, transformation=transformation.freeze())
        return replace(self, responses=responses)

    def compute_weights(self, merge_ties: bool = False) -> sparse.csr_array:
        """Return the weights of the points, as rows × training rows.

        With `merge_ties`, a training row may have the weight of others with the same point.
        """
        if merge_ties:
            parts = _core.compute_merged_weights(*self.core_arguments, self.context)
        else:
            has_weights = Capability.WEIGHTS in self.model.capabilities
            model = self.model if has_weights else self.model.components[1]
            parts = _core.compute_weights(model, self.query, self.context)
        return sparse.csr_array(parts, shape=(len(self), self.model.row_count))

    def compute_means(self) -> np.ndarray:
        """Return the means, from the model's faster `predict` where that estimates them."""
        model, responses = self.model, self.responses
        if responses.transformation is not None:
            means = np.full((len(self), responses.output_count), np.nan)
            for block in self._iter_point_blocks():
                means[block.rows] = block.compute_means()
            return means
        predicts_means = (
            Capability.RESPONSE_MEAN in model.capabilities and not model.has_leaf_values
        )
        if responses.is_model_targets and (predicts_means or self.is_shifted):
            return _core.predict(model, self.query, False, self.context)[0]
        return _core.compute_means(*self.core_arguments, self.context)

    def compute_scaled_covariances(self, diagonal_only: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the covariances of `outputs / scales`, which cannot overflow, and the scales."""
        scales = get_cached(
            self.cache_owner, "scales", lambda: compute_scale(self.responses.matrix, axis=0)
        )

        def collect(part: WeightedPoints, _: Rows) -> np.ndarray:
            return _core.compute_covariances(
                *part.core_arguments, diagonal_only, scales, self.context
            )

        return self.run_collector(collect, (len(scales),) * (1 if diagonal_only else 2)), scales

    def compute_on_grid(self, collect: Callable[..., np.ndarray], grid: np.ndarray) -> np.ndarray:
        """Call `_core.compute_quantiles` or `_core.compute_cdfs` on a grid in any order."""
        values, output_count = grid.ravel(), self.responses.output_count
        indices: Any = slice(None)
        if (values[1:] <= values[:-1]).any():  # np.unique would add a sixth to a call for one row.
            values, indices = np.unique(values, return_inverse=True)
        result = self.run_collector(
            lambda part, _: collect(*part.core_arguments, values, self.context),
            (output_count, len(values)),
        )
        return result[:, :, indices].reshape(len(self), output_count, *grid.shape)

    def compute_crps(self, observed: np.ndarray) -> np.ndarray:
        """Return the continuous ranked probability scores, as rows × outputs."""
        return self.run_collector(
            lambda part, rows: _core.compute_crps(
                *part.core_arguments, observed[rows], self.context
            ),
            observed.shape[1:],
        )

    def compute_energy_scores(self, observed: np.ndarray) -> np.ndarray:
        """Return each row's energy score."""

        def collect(part: WeightedPoints, rows: Rows) -> np.ndarray:
            return _core.compute_energy_scores(*part.core_arguments, observed[rows], self.context)

        return self.run_collector(collect, ())

    def compute_joint_cdfs(self, corners: np.ndarray) -> np.ndarray:
        """Return the probability that all outputs are at most each corner, as rows × corners."""
        if self.responses.output_count == 1:
            return self.compute_on_grid(_core.compute_cdfs, corners[:, 0])[:, 0]
        if not self.is_shifted:
            return _core.compute_joint_cdfs(*self.core_arguments, corners, self.context).clip(0, 1)
        result = np.full((len(self), len(corners)), np.nan)
        for block in self._iter_point_blocks():
            for part in iter_slices(len(corners), _BLOCK_CELLS // block.points.size):
                by_output = zip(block.points.T, corners[part].T, strict=True)
                is_below = reduce(np.logical_and, (y[:, None] <= bounds for y, bounds in by_output))
                result[block.rows, part] = block.average_columns(is_below)
        return result.clip(0, 1)

    def run_collector(
        self, collect: Callable[[WeightedPoints, Rows], np.ndarray], shape: tuple[int, ...]
    ) -> np.ndarray:
        """Return the result of a collector of the core, which has this `shape` for each row.

        `collect(part, rows)` passes the model, query and responses of `part` to the core. The core
        cannot apply a transformation, so `part` may be an equivalent model of only some `rows`.
        """
        if self.responses.transformation is None:
            return collect(self, slice(None))
        result = np.full((len(self), *shape), np.nan)
        for block in self._iter_point_blocks():
            model, query = block.make_model(self.context)
            part = WeightedPoints(model, query, Responses.from_model(model, False), self.context)
            result[block.rows] = collect(part, block.rows)
        return result

    def draw_samples(self, size: int, random: np.random.Generator) -> np.ndarray:
        """Return rows × outputs × `size` draws."""
        output_count = self.responses.output_count
        draws = np.full((len(self), output_count, size), np.nan)
        batch_size = max(1, _DRAWS_PER_CALL // output_count)
        # A batch has whole rows or part of one, so batching keeps the order of the stream.
        for rows in iter_slices(len(self), batch_size // max(1, size)):
            part, query_rows = self._slice_rows(rows), np.arange(rows.start, rows.stop)
            for columns in iter_slices(size, batch_size):
                batch = draws[rows, :, columns]
                levels = random.random((len(batch), batch.shape[2]))
                drawn = _core.draw_training_rows(*part.core_arguments, levels, self.context)
                mask = (drawn[:, 0] >= 0) & ~self._find_missing_locations(rows)
                points = self._get_points(query_rows[mask, None], drawn[mask])
                batch[mask] = points.transpose(0, 2, 1)
        return draws

    def iter_rows(self, merge_ties: bool = False) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield the index, the points and the weights of each row that has a distribution."""
        for block in self._iter_point_blocks(merge_ties):
            yield from block.iter_rows()

    @cached_property
    def _shift(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The residuals, the query rows' offsets, two bounds, and which outputs are rounded."""
        return _core.compute_shift(self.model, self.query, self.context)

    def _slice_rows(self, rows: slice) -> WeightedPoints:
        is_whole = rows.stop - rows.start == len(self)
        return self if is_whole else self.select_rows(np.arange(rows.start, rows.stop))

    def _find_missing_locations(self, rows: slice) -> np.ndarray:
        if not self.is_shifted:
            return np.zeros(rows.stop - rows.start, dtype=bool)
        offsets = self._shift[1]
        return np.isnan(offsets[rows, 0])

    def _iter_weight_blocks(
        self, max_weights: int, merge_ties: bool
    ) -> Iterator[tuple[slice, sparse.csr_array]]:
        """Yield the weights in blocks of rows, each sized by the density of the previous one."""
        start, step = 0, max(1, max_weights // self.model.row_count)
        while start < len(self):
            rows = slice(start, min(start + step, len(self)))
            weights = self._slice_rows(rows).compute_weights(merge_ties)
            start = rows.stop
            step = max(1, min(4 * step, step * max_weights // max(1, weights.nnz)))
            yield rows, weights

    def _iter_point_blocks(self, merge_ties: bool = True) -> Iterator[PointBlock]:
        """Yield the points of all rows that have a distribution."""
        width = max(self.responses.output_count, self.model.targets.shape[1])
        max_weights = _BLOCK_CELLS // (_CELLS_PER_COORDINATE * width)
        for rows, weights in self._iter_weight_blocks(max_weights, merge_ties):
            if (is_missing := self._find_missing_locations(rows)).any():
                weights.data[is_missing.repeat(np.diff(weights.indptr))] = 0
                weights.eliminate_zeros()
            counts, query_rows = np.diff(weights.indptr), np.arange(rows.start, rows.stop)
            if weights.nnz:
                points = self._get_points(query_rows.repeat(counts), weights.indices)
                starts = np.unique(weights.indptr)
                yield PointBlock(query_rows[counts > 0], starts, points, weights.data)

    def _get_points(self, query_rows: np.ndarray, training_rows: np.ndarray) -> np.ndarray:
        """Return the points for indices that broadcast, with the outputs on a last axis."""
        if not self.is_shifted or not training_rows.size:
            return self.responses.matrix[training_rows]
        residuals, offsets, lower, upper, is_rounded = self._shift
        points = residuals.take(training_rows, axis=0)
        points += offsets.take(query_rows, axis=0)
        points.clip(lower, upper, out=points)
        if is_rounded.any():
            np.rint(points, out=points, where=is_rounded)
        if (transformation := self.responses.transformation) is None:
            return points
        values = transformation.apply(points.reshape(training_rows.size, -1))
        return values.reshape(*training_rows.shape, self.responses.output_count)
