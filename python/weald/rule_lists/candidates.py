"""The frequent splits and paths near the roots of a forest's trees, in a readable form."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from weald import _core
from weald._data.table import Columns, iter_dense_columns
from weald._model.fitted_forest import FittedForest
from weald.rule_lists.conditions import Condition, find_short_threshold

#: Ascending indices into `Candidates.conditions`.
type Rule = tuple[int, ...]

_MAX_TREES = 100
_MAX_DEPTH = 6
_MAX_COLUMNS = 64
_MAX_SPLITS = 320
_MAX_PATHS = 320
_MAX_LISTED_LEVELS = 10
# A rarer level identifies rows, and does not describe a group of them.
_MIN_LEVEL_ROWS = 5
# Rounding a threshold may move this fraction of the rows, and a tenth of its smaller side.
_ROUNDING_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False)
class Candidates:
    """What the search selects from."""

    #: Those at the indices 2k and 2k + 1 are the two sides of split k.
    conditions: list[Condition]
    #: Whether each sampled row passes the first side of each split.
    passes: np.ndarray
    paths: list[Rule]
    #: Those of the conditions' columns that have a missing value in any row.
    incomplete_columns: frozenset[int]


class _TreeSplit(NamedTuple):
    column: int
    threshold: float
    #: For unordered levels, those that go to the opposite child from missing values.
    codes: list[int] | None
    is_missing_right: bool
    #: The index of each split above this one, and whether the path goes right there.
    ancestors: tuple[tuple[int, bool], ...]


def collect_candidates(
    fitted: FittedForest, columns: Columns, rows: np.ndarray, max_conditions: int
) -> Candidates:
    """Read the trees. `rows` is the sample of `columns` on which thresholds are rounded."""
    tree_splits = _read_splits(fitted.get_primary_forest().model)
    column_votes: Counter[int] = Counter()
    for split in tree_splits:
        column_votes[split.column] += _count_votes(split)
    indices = [column for column, _ in column_votes.most_common(_MAX_COLUMNS)]
    samples = {
        column: _ColumnSample(column, values, rows, column in fitted.schema.levels)
        for column, values in zip(indices, iter_dense_columns(columns, indices), strict=True)
    }
    simplified = [
        samples[split.column].simplify_split(split) if split.column in samples else None
        for split in tree_splits
    ]
    votes: Counter[Condition] = Counter()
    for split, result in zip(tree_splits, simplified, strict=True):
        if result is not None:
            votes[result[0]] += _count_votes(split)
    incomplete = [column for column in indices if samples[column].has_missing]
    splits = [Condition(column, accepts_missing=True) for column in incomplete]
    splits = list(dict.fromkeys(splits + [split for split, _ in votes.most_common(_MAX_SPLITS)]))
    split_indices = {split: index for index, split in enumerate(splits)}

    paths: Counter[Rule] = Counter()
    for index, split in enumerate(tree_splits):
        for is_right in (False, True) if 0 < len(split.ancestors) < max_conditions else ():
            path = {
                2 * split_indices[result[0]] + (result[1] != side)
                for node, side in (*split.ancestors, (index, is_right))
                if (result := simplified[node]) is not None and result[0] in split_indices
            }
            if len(path) > 1:
                paths[tuple(sorted(path))] += 1

    conditions: list[Condition] = []
    passes = np.empty((len(rows), len(splits)), dtype=bool)
    for index, condition in enumerate(splits):
        sample = samples[condition.column]
        level_count = len(fitted.schema.levels.get(condition.column, ()))
        conditions += condition, condition.negate(sample.has_missing, level_count)
        passes[:, index] = condition.evaluate(sample.values)
    frequent_paths = [path for path, _ in paths.most_common(_MAX_PATHS)]
    return Candidates(conditions, passes, frequent_paths, frozenset(incomplete))


def _count_votes(split: _TreeSplit) -> int:
    """Give each level of a tree the same total."""
    return 2 ** (_MAX_DEPTH - len(split.ancestors))


def _read_splits(model: _core.Model) -> list[_TreeSplit]:
    splits: list[_TreeSplit] = []
    for arrays in _iter_tree_arrays(model):
        stack: list[tuple[int, tuple[tuple[int, bool], ...]]] = [(0, ())]
        while stack:
            node, ancestors = stack.pop()
            if len(ancestors) == _MAX_DEPTH or (left := arrays["left"].item(node)) < 0:
                continue
            stack += [(left + side, (*ancestors, (len(splits), side))) for side in (False, True)]
            column, threshold, is_missing_right = (
                arrays[name].item(node) for name in ("column", "threshold", "missing_right")
            )
            codes = arrays["levels"].get(node)
            splits.append(_TreeSplit(column, threshold, codes, is_missing_right, ancestors))
    return splits


def _iter_tree_arrays(model: _core.Model) -> Iterator[dict]:
    # Evenly spaced trees represent every half-sample group and every stage of boosting.
    indices = np.linspace(0, model.tree_count - 1, min(model.tree_count, _MAX_TREES))
    return map(model.get_tree_arrays, indices.round().astype(int).tolist())


class _ColumnSample:
    """One column's sampled values, by which the trees' splits on it are shortened."""

    def __init__(self, column: int, values: np.ndarray, rows: np.ndarray, has_levels: bool) -> None:
        self._column, self._has_levels = column, has_levels
        self.has_missing = bool(np.isnan(values).any())
        self.values = values[rows].astype(np.float64)
        self._sorted = np.sort(self.values[~np.isnan(self.values)])
        self._level_counts = Counter(self._sorted.astype(int).tolist() if has_levels else ())
        with np.errstate(over="ignore"):
            self._is_single = np.array_equal(self._sorted, self._sorted.astype(np.float32))
        self._thresholds_by_rank: dict[int, float] = {}

    def simplify_split(self, split: _TreeSplit) -> tuple[Condition, bool] | None:
        """Return a short condition near the split and whether it is the right side, or None."""
        if split.codes is not None:
            return self._simplify_levels(split.codes, not split.is_missing_right)
        rank = int(self._sorted.searchsorted(split.threshold, side="right"))
        if rank == len(self._sorted) and self.has_missing and split.is_missing_right:
            return Condition(self._column, accepts_missing=True), True
        if rank in (0, len(self._sorted)):
            return None
        if rank not in self._thresholds_by_rank:
            self._thresholds_by_rank[rank] = self._round_threshold(split.threshold, rank)
        condition = Condition(
            self._column,
            self._thresholds_by_rank[rank],
            accepts_missing=self.has_missing and not split.is_missing_right,
            is_single_precision=self._is_single,
        )
        return condition, False

    def _round_threshold(self, threshold: float, rank: int) -> float:
        if self._has_levels:
            return self._sorted.item(rank - 1)
        count = len(self._sorted)
        slack = int(min(_ROUNDING_TOLERANCE * count, rank / 10, (count - rank) / 10))
        low, high = self._sorted.item(rank - 1 - slack), self._sorted.item(rank + slack)
        return find_short_threshold(threshold, low, high, self._is_single)

    def _simplify_levels(self, codes: list[int], is_right: bool) -> tuple[Condition, bool] | None:
        """List the side that has fewer levels, and only its most frequent ones."""
        counts, accepts_missing = self._level_counts, False
        if 2 * len(listed := counts.keys() & codes) > len(counts) or not listed:
            listed, is_right, accepts_missing = counts.keys() - codes, not is_right, True
        frequent = [code for code in listed if counts[code] >= _MIN_LEVEL_ROWS]
        kept = sorted(frequent, key=lambda code: (-counts[code], code))[:_MAX_LISTED_LEVELS]
        if not kept:
            return None
        accepts_missing &= self.has_missing
        return Condition(self._column, None, tuple(sorted(kept)), False, accepts_missing), is_right
