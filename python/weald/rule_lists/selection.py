"""Selects the length of a rule list by cross-validation, which also measures its optimism."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from weald.rule_lists.candidates import Candidates, Rule
from weald.rule_lists.search import RuleSearch
from weald.rule_lists.targets import LossTarget, Target

_MIN_RULE_ROWS = 20
_MAX_FOLDS = 5
_MIN_FOLDS = 3
# Samples beyond this many rows get `_MIN_FOLDS`.
_LARGE_SAMPLE_ROWS = 3000
# A shorter list is selected if its loss is within this many standard errors of the best.
_LENGTH_TOLERANCE = 0.5


class RuleSelector:
    """Searches a sample, and each of its training folds."""

    def __init__(
        self,
        candidates: Candidates,
        target: Target,
        rows: np.ndarray,
        weights: np.ndarray,
        units: np.ndarray,
        max_conditions: int,
    ) -> None:
        """`rows` are those of `candidates`. `units` numbers their clusters in a random order."""
        self._candidates, self._max_conditions = candidates, max_conditions
        self._target = replace(target, values=target.values[rows], weights=weights)
        self._labels = self._target.make_labels(np.arange(len(rows)))
        self._units = np.unique(units, return_inverse=True)[1]
        fold_count = _MIN_FOLDS if len(rows) > _LARGE_SAMPLE_ROWS else _MAX_FOLDS
        self._folds = self._units % fold_count
        self._min_rows = min(_MIN_RULE_ROWS, max(5, len(rows) // 15))

    def select_rules(self, max_length: int) -> tuple[list[Rule], np.ndarray | float]:
        """Return the rules, and by how much new rows' mean loss exceeds that of the sample."""
        if not self._folds.any():
            return [], 0.0
        losses, fold_results = np.empty((max_length + 1, len(self._labels))), []
        for fold in range(self._folds.max() + 1):
            search = self._make_search(self._folds != fold)
            lists = list(search.iter_lists(max_length))
            for length, rules in enumerate(lists):
                assigned = search.assign_rows(rules, self._candidates.passes)
                losses[length:, self._folds == fold] = self._compute_label_losses(assigned, fold)
            fold_results.append((search, lists))
        length = self._select_length(losses * self._target.weights)
        search = self._make_search(np.ones(len(self._labels), dtype=bool))
        *_, rules = search.iter_lists(length)
        rules = search.revise_list(rules)
        if not isinstance(self._target, LossTarget):
            return rules, 0.0
        gaps = []
        for fold, (search, lists) in enumerate(fold_results):
            fold_rules = search.revise_list(lists[min(length, len(lists) - 1)])
            assigned = search.assign_rows(fold_rules, self._candidates.passes)
            gaps.append(self._compute_loss_gap(self._target, assigned, fold))
        # The optimism falls in proportion to the rows, of which each search lacked one fold.
        optimism = np.sum(gaps, axis=0) / self._target.weights.sum() * (1 - 1 / len(gaps))
        return rules, optimism.clip(min=0)

    def _make_search(self, mask: np.ndarray) -> RuleSearch:
        min_rows = int(self._min_rows * mask.mean()) or 1
        return RuleSearch(
            self._candidates,
            mask,
            self._labels,
            self._target.weights,
            self._max_conditions,
            min(min_rows, np.count_nonzero(mask)),
        )

    def _iter_rule_rows(
        self, assigned: np.ndarray, fold: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each rule's training rows and its rows in `fold`."""
        for index in np.unique(assigned):
            rows = np.flatnonzero(assigned == index)
            is_held_out = self._folds[rows] == fold
            yield rows[~is_held_out], rows[is_held_out]

    def _compute_label_losses(self, assigned: np.ndarray, fold: int) -> np.ndarray:
        losses = np.empty(len(assigned))
        for training, held_out in self._iter_rule_rows(assigned, fold):
            mean = np.average(self._labels[training], 0, self._target.weights[training])
            losses[held_out] = np.square(self._labels[held_out] - mean).sum(axis=1)
        return losses[self._folds == fold]

    def _select_length(self, weighted_losses: np.ndarray) -> int:
        by_unit = np.array([np.bincount(self._units, losses) for losses in weighted_losses])
        excess = by_unit - by_unit[by_unit.sum(axis=1).argmin()]
        std_errors = excess.std(axis=1) * np.sqrt(excess.shape[1])
        return int(np.argmax(excess.sum(axis=1) <= _LENGTH_TOLERANCE * std_errors))

    def _compute_loss_gap(self, target: LossTarget, assigned: np.ndarray, fold: int) -> np.ndarray:
        """Return the fold's weighted loss, minus its share of the loss of the training rows."""
        is_held_out, weights = self._folds == fold, target.weights
        factors = np.where(
            is_held_out, 1, -weights[is_held_out].sum() / weights[~is_held_out].sum()
        )
        terms = []
        for training, held_out in self._iter_rule_rows(assigned, fold):
            rows = np.r_[training, held_out]
            losses = target.compute_losses(rows, target.compute_estimate(training))
            terms.append(((factors * weights)[rows, None] * losses).sum(axis=0))
        return np.sum(terms, axis=0)
