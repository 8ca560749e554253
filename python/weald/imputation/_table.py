"""An encoded table whose missing cells hold their current imputations, and its linear terms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from weald._utils.scaling import compute_scale

# Terms are multiples of this, so their products sum exactly in any order and any batch.
_TERM_RESOLUTION = 2.0**-12
_MAX_Z_SCORE = 5
_MAX_INDICATORS = 8
_MAX_PREDICTORS = 100
_MAX_SCREENING_ROWS = 2000


@dataclass(frozen=True)
class ColumnSummary:
    """What a fit records about the observed values of one column."""

    #: 0 for a numeric column.
    level_count: int
    #: The mean or the mode, from which imputation starts.
    initial_value: float
    #: The codes that get an indicator term. Other columns have one term, their z-score.
    indicator_codes: tuple[int, ...]
    #: The z-score is `(value / scale - center) / spread`, which cannot overflow.
    scale: float
    center: float
    spread: float

    @classmethod
    def from_values(cls, values: np.ndarray, level_count: int, is_ordered: bool) -> ColumnSummary:
        """Summarize the finite values of a column, of which there is at least one."""
        scale = float(compute_scale(values))
        scaled = np.sort(values) / scale
        tail_count = len(scaled) // 100
        winsorized = scaled.clip(scaled[tail_count], scaled[-1 - tail_count])
        center, spread = float(winsorized.mean()), float(winsorized.std() or scaled.std() or 1)
        if not level_count:
            return cls(0, center * scale, (), scale, center, spread)
        codes = np.argsort(-np.bincount(values.astype(np.intp)), kind="stable").tolist()
        indicator_count = 0 if is_ordered or level_count <= 2 else _MAX_INDICATORS
        return cls(level_count, codes[0], tuple(codes[:indicator_count]), scale, center, spread)

    def compute_terms(self, values: np.ndarray) -> np.ndarray:
        """Return the column's terms in a linear model, as rows × terms."""
        if self.indicator_codes:
            return 2.0 * (values[:, None] == self.indicator_codes)
        with np.errstate(over="ignore"):
            z_scores = (values[:, None] / self.scale - self.center) / self.spread
        steps = z_scores.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE) / _TERM_RESOLUTION
        return np.rint(steps) * _TERM_RESOLUTION


class WorkingTable:
    """A copy of an encoded matrix, with NaN replaced by each column's initial value."""

    def __init__(self, matrix: np.ndarray, summaries: Sequence[ColumnSummary]) -> None:
        self.summaries = summaries
        self.missing_mask = np.isnan(matrix)
        initial_values = [summary.initial_value for summary in summaries]
        self.values = np.where(self.missing_mask, initial_values, matrix)
        counts = [len(summary.indicator_codes) or 1 for summary in summaries]
        self._term_bounds = np.cumsum([0, *counts])
        self._term_columns = np.repeat(np.arange(len(counts)), counts)
        self.terms = np.empty((len(matrix), sum(counts)))
        for column in range(len(summaries)):
            self.set_values(column, slice(None), self.values[:, column])

    def set_values(self, column: int, rows: np.ndarray | slice, values: np.ndarray) -> None:
        """Replace cells of one column, and their terms."""
        start, stop = self._term_bounds[column : column + 2]
        self.values[rows, column] = values
        self.terms[rows, start:stop] = self.summaries[column].compute_terms(values)

    def get_terms(self, rows: np.ndarray, columns: np.ndarray | list[int]) -> np.ndarray:
        """Return the terms of the given rows and columns."""
        is_selected = np.zeros(len(self.summaries), dtype=bool)
        is_selected[columns] = True
        return self.terms[np.ix_(rows, is_selected[self._term_columns])]

    def select_predictors(self) -> list[np.ndarray]:
        """Return each column's predictors: all others or, in a wide table, the most correlated.

        The limit keeps the size of all forests together linear in the number of columns.
        """
        columns = np.arange(len(self.summaries))
        if len(columns) <= _MAX_PREDICTORS + 1:
            return [np.delete(columns, column) for column in columns]
        terms = self.terms[:: 1 + len(self.terms) // _MAX_SCREENING_ROWS]
        terms = terms - np.rint(terms.mean(axis=0) / _TERM_RESOLUTION) * _TERM_RESOLUTION
        norms = np.maximum(np.linalg.norm(terms, axis=0), _TERM_RESOLUTION)
        predictors = []
        for column in columns:
            own = slice(*self._term_bounds[column : column + 2])
            correlations = np.abs(terms[:, own].T @ terms) / norms / norms[own, None]
            strengths = np.maximum.reduceat(correlations.max(axis=0), self._term_bounds[:-1])
            strengths[column] = -1
            predictors.append(np.sort(np.argsort(-strengths, kind="stable")[:_MAX_PREDICTORS]))
        return predictors
