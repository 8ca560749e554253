"""The out-of-bag error of a forest, updated as its trees are added."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np

from weald import _core
from weald._data.table import Columns
from weald._model.capabilities import Capability
from weald._model.classes import get_class_codes, predict_class_codes
from weald._model.oob import count_oob_trees
from weald._utils.batching import iter_slices
from weald._utils.scaling import compute_scale
from weald.results.error_curve import ErrorCurve

_MAX_BATCH_VALUES = 2**20


class RunningError:
    """The out-of-bag error after each tree, in memory that is independent of the tree count."""

    def __init__(
        self,
        model: _core.Model,
        columns: Columns,
        has_unequal_weights: bool,
        use_misclassification: bool = False,
    ) -> None:
        self._columns = columns
        self._kept_mask = model.kept_mask
        self._sums = np.zeros((model.row_count, model.output_count))
        self._counts = np.zeros(model.row_count)
        self._losses = np.zeros(model.row_count)
        self._is_classifier = Capability.CLASSES in model.capabilities
        self._scale = 1.0 if self._is_classifier else float(compute_scale(model.targets))
        self._codes = get_class_codes(model) if use_misclassification else None
        self._coverage = _iterate_coverage(model) if has_unequal_weights else repeat(None)
        #: The error after each tree so far, of a response scaled so that it cannot overflow.
        self.errors: list[float] = []

    def add_trees(self, model: _core.Model, context: _core.Context) -> None:
        """Append the error after each tree of a model of the same training rows."""
        for batch in iter_slices(model.tree_count, _MAX_BATCH_VALUES // self._sums.size):
            trees = np.arange(batch.start, batch.stop)
            query = _core.Query(self._columns, out_of_bag=True, trees=trees)
            for estimates in _core.predict_by_tree(model, query, context).swapaxes(0, 1):
                rows = np.flatnonzero(self._kept_mask & ~np.isnan(estimates[:, 0]))
                self._sums[rows] = sums = self._sums[rows] + estimates[rows] / self._scale
                self._counts[rows] += 1
                means = sums / self._counts[rows, None]
                self._losses[rows] = self._compute_losses(model, rows, means)
                self.errors.append(self._average_losses(next(self._coverage)))

    def make_curve(self, tree_count: int | None = None) -> ErrorCurve:
        """Return the errors of the first `tree_count` trees, in the units of the response."""
        measure = "Brier score" if self._is_classifier else "squared error"
        with np.errstate(over="ignore"):
            errors = np.array(self.errors[:tree_count]) * self._scale * self._scale
        return ErrorCurve(errors, measure if self._codes is None else "misclassification")

    def _average_losses(self, coverage: np.ndarray | None) -> float:
        scored_count = np.count_nonzero(self._counts)
        if not scored_count:
            return np.nan
        if coverage is None:
            return self._losses.sum() / scored_count
        return np.average(self._losses, weights=(self._counts > 0) / coverage)

    def _compute_losses(
        self, model: _core.Model, rows: np.ndarray, means: np.ndarray
    ) -> np.ndarray:
        if self._codes is not None:
            return (predict_class_codes(model, means) != self._codes[rows]).any(axis=1)
        targets = model.targets[rows]
        if self._is_classifier:
            means[np.arange(len(rows))[:, None], targets.astype(np.intp)] -= 1
        else:
            means -= targets / self._scale
        return np.einsum("ij,ij->i", means, means) / targets.shape[1]


def _iterate_coverage(model: _core.Model) -> Iterator[np.ndarray | None]:
    """Yield each row's probability to be out of bag in one of the first 1, 2, ... trees.

    It is hypergeometric, given the row's count in all trees. None means 1 for every row.
    """
    counts = count_oob_trees(model)
    uncovered = (counts > 0).astype(np.float64)
    for remaining in range(model.tree_count, 0, -1):
        uncovered *= np.maximum(1 - counts / remaining, 0)
        yield 1 - uncovered
    yield from repeat(None)
