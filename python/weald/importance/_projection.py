"""Predictions with some columns left out, for the Sobol and MMD importance measures.

A tree predicts without a column by ignoring its splits on it (Bénard, Da Veiga and Scornet 2022).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from weald import _core
from weald._data.column_groups import resolve_column_groups
from weald._model.fitted_forest import FittedForest
from weald._model.queries import select_rows
from weald._utils.batching import iter_slices

# The maximum number of projected means in memory at once.
_BLOCK_CELLS = 2**23
# The maximum number of columns that the core appends to fill a SIMD vector.
_PADDING = 4


@dataclass(frozen=True, eq=False)
class Projection:
    """A forest with its training table, the rows to evaluate and the groups to leave out."""

    model: _core.Model
    context: _core.Context
    #: All training rows, out of bag.
    training: _core.Query
    #: The test rows, or else `training`.
    query: _core.Query
    names: tuple[str, ...]
    groups: list[list[int]]

    @classmethod
    def from_arguments(
        cls, fitted: FittedForest, X: Any, X_test: Any = None, groups: Any = None
    ) -> Projection:
        """Validate the arguments of an importance measure."""
        training = fitted.make_oob_query(X, X_test is None and fitted.has_unequal_weights)
        query = training if X_test is None else fitted.make_query(X_test)
        if X_test is None and not fitted.model.oob_mask.any():
            raise ValueError(
                "No training row is ever out of bag. Pass X_test, or refit with max_samples < 1."
            )
        if not len(query):
            raise ValueError("X_test must have at least 1 row, got no rows.")
        names, columns = resolve_column_groups(fitted.schema, groups)
        return cls(fitted.model, fitted.context, training, query, names, columns)

    def predict_means(self, y: np.ndarray) -> np.ndarray:
        """Return the unprojected means of a matrix that has a row for each training row."""
        return _core.predict_means(self.model, self.query, y, False, self.context)[0]

    def iter_blocks(self, y: np.ndarray) -> Iterator[tuple[slice, slice, np.ndarray]]:
        """Yield group and row slices with their projected means: groups × rows × outputs."""
        width, indices = y.shape[1] + _PADDING, np.arange(len(self.query))
        row_step = max(1, min(len(indices), _BLOCK_CELLS // width))
        group_step = _BLOCK_CELLS // (row_step * width)
        for rows in iter_slices(len(indices), row_step):
            is_whole = row_step == len(indices)
            query = self.query if is_whole else select_rows(self.query, indices[rows])
            for groups in iter_slices(len(self.groups), group_step):
                arguments = query, self.training, y, self.groups[groups], self.context
                yield groups, rows, _core.compute_projected_means(self.model, *arguments)

    def iter_group_means(self, y: np.ndarray) -> Iterator[np.ndarray]:
        """Yield for each group in order the projected means of all rows: rows × outputs."""
        step = _BLOCK_CELLS // (len(self.query) * (y.shape[1] + _PADDING))
        for groups in iter_slices(len(self.groups), max(1, step)):
            blocks = replace(self, groups=self.groups[groups]).iter_blocks(y)
            yield from np.concatenate([means for _, _, means in blocks], axis=1)

    def compute_squared_errors(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return, for each group, the sum over the training rows of weight × |projected - y|².

        Rows of zero weight are skipped. Those whose `predict_means` are NaN must be among them.
        """
        sums = np.zeros(len(self.groups))
        for groups, rows, errors in self.iter_blocks(y):
            errors -= y[rows]
            errors[:, weights[rows] == 0] = 0
            sums[groups] += np.einsum("grk,grk,r->g", errors, errors, weights[rows])
        return sums
