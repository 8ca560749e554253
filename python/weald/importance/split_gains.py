"""Importance from the gains of the splits, corrected for chance. It needs no X."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from weald import _core
from weald._model.cache import get_cached
from weald._model.capabilities import Capability
from weald._model.fitted_forest import FittedForest
from weald._utils.batching import iter_slices, select_evenly
from weald.importance._regressions import SlopeRegression, make_ranking_regression
from weald.results.importance import Importance

# Up to this many levels have no more partitions than a numeric column has thresholds.
_MAX_UNCORRECTED_LEVELS = 8
# The trees to evaluate have about this many leaves in all.
_MAX_LEAVES = 1_000_000
_MIN_TREES, _MAX_TREES = 6, 500


class _Splits(NamedTuple):
    """The fields of the core's `SplitStatistics`."""

    column: np.ndarray
    gain: np.ndarray
    chance_gain: np.ndarray
    evidence: np.ndarray
    label_count: np.ndarray
    member_count: np.ndarray
    #: The unordered levels in the node beyond two.
    extra_level_count: np.ndarray

    def compute_level_evidence(self) -> np.ndarray:
        """Return what the extra levels add to the evidence of the best partition of noise."""
        # Normal level means give 2 / π for each. Levels of one row can separate two classes fully.
        fractions = 2 / np.pi + (1 - 2 / np.pi) * self.extra_level_count / self.member_count
        return fractions * self.extra_level_count


def compute_gain_importance(fitted: FittedForest, has_random_splits: bool = False) -> Importance:
    """Return the fraction of the labels' variance that a tree gains on each column beyond chance.

    An honest tree's members are independent of its splits, so the expected gain of noise is
    subtracted. Otherwise a split counts only beyond the gain that its search could find in noise.
    """
    model = fitted.model
    regression = make_ranking_regression(fitted)
    labels, trend = _make_labels(fitted, regression), regression.trend
    trees = _select_evaluated_trees(model)
    values = np.zeros(model.column_count)
    for splits in _evaluate_splits(fitted, labels, trees, has_random_splits):
        if model.honest:
            gains = splits.gain - splits.chance_gain
        else:
            # About the largest of `member_count * column_count` draws from a χ² distribution.
            log_count = np.log(splits.member_count * len(values)) / np.sqrt(splits.label_count)
            margin = 2 * np.sqrt(log_count**2 + splits.extra_level_count)
            gains = _discount_gains(splits, splits.compute_level_evidence() + margin)
        values += np.bincount(splits.column, gains / len(trees), len(values))
    if trend is None:
        values /= labels[model.kept_mask].var(axis=0).sum() or 1
    else:
        values[trend.columns] += trend.terms[model.kept_mask].var(axis=0)
    return Importance(values, fitted.schema.feature_names, "gain beyond chance")


def compute_impurity_importance(fitted: FittedForest, has_random_splits: bool) -> np.ndarray:
    """Return the fractions of the impurity decrease, without what level counts gain by chance."""
    model, levels = fitted.model, fitted.schema.levels

    def compute_retained_fractions() -> np.ndarray:
        totals, retained = np.zeros((2, model.column_count))
        trees = _select_evaluated_trees(model)
        labels = make_ranking_regression(fitted).compute_labels()
        for splits in _evaluate_splits(fitted, labels, trees, has_random_splits):
            gains = _discount_gains(splits, splits.compute_level_evidence())
            # Large nodes tell signal from chance. In small ones, numeric columns fit noise too.
            totals += np.bincount(splits.column, splits.gain * splits.member_count, len(totals))
            retained += np.bincount(splits.column, gains * splits.member_count, len(totals))
        return np.divide(retained, totals, out=np.ones(len(totals)), where=totals > 0)

    fractions = _core.compute_gain_fractions(model)
    unordered = fitted.schema.unordered_columns
    if columns := [j for j in unordered if len(levels[j]) > _MAX_UNCORRECTED_LEVELS]:
        fractions[columns] *= get_cached(model, "retained", compute_retained_fractions)[columns]
    return fractions / (fractions.sum() or 1)


def _select_evaluated_trees(model: _core.Model) -> np.ndarray:
    # A tree of few, large leaves still reads all its members.
    tree_size = max(int(model.leaf_counts.mean()), model.row_count // 8)
    max_count = min(max(_MAX_LEAVES // tree_size, _MIN_TREES), _MAX_TREES)
    return select_evenly(model.tree_count, max_count)


def _evaluate_splits(
    fitted: FittedForest, labels: np.ndarray, trees: np.ndarray, has_random_splits: bool
) -> Iterator[_Splits]:
    """Yield the splits of the `trees` in batches."""
    model = fitted.model
    max_level_counts = np.zeros(model.column_count)
    for column, levels in fitted.schema.levels.items():
        # A random partition is not searched, but is more balanced than a random threshold.
        max_level_counts[column] = min(len(levels), 3) if has_random_splits else len(levels)
    for batch in iter_slices(len(trees), _MAX_LEAVES // 2 // int(model.leaf_counts.max())):
        table = _core.evaluate_splits(model, labels, trees[batch], fitted.context)
        column, gain, chance_gain, evidence, label_count, member_count, level_count = table.T
        column = column.astype(np.intp)
        level_count = np.minimum(level_count, np.minimum(member_count, max_level_counts[column]))
        extra_count = np.maximum(level_count - 2, 0)
        yield _Splits(column, gain, chance_gain, evidence, label_count, member_count, extra_count)


def _discount_gains(splits: _Splits, threshold: np.ndarray) -> np.ndarray:
    """Return the part of each gain by which its evidence exceeds the threshold."""
    excess = np.maximum(splits.evidence - threshold, 0)
    return splits.gain * (excess / np.where(excess > 0, splits.evidence, 1))


def _make_labels(fitted: FittedForest, regression: SlopeRegression) -> np.ndarray:
    if Capability.ARM_DISTRIBUTIONS in fitted.capabilities:
        # The members' masses are already the sizes of the treatment's residuals.
        return regression.y * (2 * fitted.model.targets[:, -1:] - 1)
    return regression.compute_labels()
