"""The greedy search for an ordered list of rules that minimizes the squared error of labels."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from weald.rule_lists.candidates import Candidates, Rule

# A condition must lower the error by this multiple of the noise variance, for one label,
_MIN_CHI_SQUARE = 14
# and by this fraction of the labels' total, so that large tables get short rules too.
_MIN_GAIN_FRACTION = 0.002
# The trees selected each listed level by the labels, so it adds this fraction to the penalty.
_LEVEL_COST = 0.25
# Pruning compares a condition with the noise of its own rule, which a rare class makes far larger.
_MIN_LOCAL_CHI_SQUARE = 6
_MAX_EDITS = 6
_BLOCK_ROWS = 512


class _Insertion(NamedTuple):
    #: The decrease in squared error, minus the penalty of the conditions.
    gain: float
    rule: Rule
    position: int

    def apply(self, rules: list[Rule]) -> list[Rule]:
        return [*rules[: self.position], self.rule, *rules[self.position :]]


class RuleSearch:
    """Builds lists on one sample. A list omits its default rule, which takes the remaining rows."""

    def __init__(
        self,
        candidates: Candidates,
        mask: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        max_conditions: int,
        min_rows: int,
    ) -> None:
        """`mask` selects the rows of the search from those of the other arguments."""
        self._passes, self._paths = passes, paths = candidates.passes[mask], candidates.paths
        level_counts = np.array([len(split.codes) for split in candidates.conditions[::2]])
        self._costs = 1 + _LEVEL_COST * (level_counts.repeat(2) - 1).clip(min=0)
        self._max_conditions, self._min_rows = max_conditions, min_rows
        self._passes_by_split = np.ascontiguousarray(passes.T)
        self._path_passes = np.empty((len(passes), len(paths)), dtype=bool)
        for index, path in enumerate(paths):
            self._path_passes[:, index] = self._evaluate_rule(path, self._passes_by_split)
        self._terms = _quantize_terms(labels[mask], weights[mask])
        self._min_penalty = _MIN_GAIN_FRACTION * self._compute_squared_errors([]).sum()

    def iter_lists(self, max_length: int) -> Iterator[list[Rule]]:
        """Yield lists of 0, 1, ... rules. Each adds the best rule, at the best position."""
        rules: list[Rule] = []
        yield rules
        while len(rules) < max_length and self._passes.size:
            scorer = self._make_scorer(rules)
            starts: list[Rule] = [()]
            if self._paths:
                gains, _ = scorer.score_columns(self._path_passes, scorer.sorted_rows)
                starts.append(self._paths[int(gains.argmax())])
            best = max(self._refine_rule(start, scorer) for start in starts)
            if best.gain <= 0:
                return
            rules = best.apply(rules)
            yield rules

    def revise_list(self, rules: list[Rule]) -> list[Rule]:
        """Prune, edit or move each rule given all others, or drop it if they make it redundant."""
        for rule in list(rules):
            others = [other for other in rules if other is not rule]
            scorer = self._make_scorer(others)
            best = self._refine_rule(rule, scorer)
            rules = (
                self._prune_rule(best.rule, scorer, others).apply(others)
                if best.gain > 0
                else others
            )
        return rules

    def assign_rows(self, rules: Sequence[Rule], passes: np.ndarray | None = None) -> np.ndarray:
        """Return the index of each row's first rule; by default for the rows of the search."""
        by_split = self._passes_by_split if passes is None else passes.T
        return np.argmax([self._evaluate_rule(rule, by_split) for rule in (*rules, ())], axis=0)

    def _make_scorer(self, rules: list[Rule]) -> _InsertionScorer:
        penalty = max(self._compute_penalty(rules, _MIN_CHI_SQUARE), self._min_penalty)
        return _InsertionScorer(self._terms, self.assign_rows(rules), self._min_rows, penalty)

    def _compute_penalty(self, rules: list[Rule], chi_square: float, rows: Any = ...) -> float:
        """Return the gain that chance rarely reaches, given the noise of `rows`."""
        weights, label_count = self._terms[:, 1].astype(np.float64), self._terms.shape[1] - 2
        noise = np.average(self._compute_squared_errors(rules)[rows], weights=weights[rows])
        return noise * (1 + (chi_square - 1) / label_count**0.5)

    def _compute_squared_errors(self, rules: list[Rule]) -> np.ndarray:
        """Return each row's weighted squared distance from its rule's mean label."""
        assigned, terms = self.assign_rows(rules), self._terms.astype(np.float64)
        totals = _sum_by_rule(terms, assigned)
        means, weights = totals[:, 2:] / totals[:, 1:2], terms[:, 1:2]
        return np.square(terms[:, 2:] - weights * means[assigned]).sum(axis=1) / terms[:, 1]

    def _refine_rule(self, rule: Rule, scorer: _InsertionScorer) -> _Insertion:
        """Drop, replace or add one condition at a time, while that increases the gain."""
        best = _Insertion(-np.inf, rule, 0)
        for _ in range(_MAX_EDITS):
            rule = best.rule
            bases = _drop_each(rule)
            bases += [rule] if len(rule) < self._max_conditions else []
            edited = max(self._extend_rule(base, scorer) for base in bases)
            if edited.gain <= best.gain:
                break
            best = edited
        return best

    def _prune_rule(self, rule: Rule, scorer: _InsertionScorer, others: list[Rule]) -> _Insertion:
        """Drop the weakest condition while its gain is within the noise of the shorter rule."""

        def score_rule(rule: Rule) -> _Insertion:
            is_covered = self._evaluate_rule(rule, self._passes_by_split)
            gains, positions = scorer.score_columns(is_covered[:, None], scorer.sorted_rows)
            return _Insertion(gains[0], rule, int(positions[0]))

        best = score_rule(rule)
        while len(best.rule) > 1:
            shorter = max(map(score_rule, _drop_each(best.rule)))
            if shorter.gain == -np.inf:
                break
            rules = shorter.apply(others)
            rows = self.assign_rows(rules) == shorter.position
            if best.gain - shorter.gain > self._compute_penalty(rules, _MIN_LOCAL_CHI_SQUARE, rows):
                break
            best = shorter
        return best

    def _extend_rule(self, base: Rule, scorer: _InsertionScorer) -> _Insertion:
        """Return the best of `base` itself and its extensions by one condition."""
        if base not in scorer.extensions:
            is_covered = self._evaluate_rule(base, self._passes_by_split)
            rows = scorer.sorted_rows[is_covered[scorer.sorted_rows]]
            gains, positions = scorer.score_columns(self._passes, rows, with_complements=True)
            gains[:-1] -= scorer.penalty * self._costs
            # Of equal gains, this takes the forest's most frequent split.
            index = len(gains) - 1 if gains[-1] >= gains.max() else int(gains.argmax())
            rule = base if index == len(gains) - 1 else tuple(sorted({*base, index}))
            gain = gains[index] - scorer.penalty * self._costs[list(base)].sum()
            scorer.extensions[base] = _Insertion(gain, rule, int(positions[index]))
        return scorer.extensions[base]

    @staticmethod
    def _evaluate_rule(rule: Rule, passes_by_split: np.ndarray) -> np.ndarray:
        is_covered = np.ones(passes_by_split.shape[1], dtype=bool)
        for condition in rule:
            is_covered &= passes_by_split[condition // 2] != bool(condition % 2)
        return is_covered


class _InsertionScorer:
    """Scores new rules at every position of one list."""

    def __init__(
        self, terms: np.ndarray, assigned: np.ndarray, min_rows: int, penalty: float
    ) -> None:
        self._terms, self._assigned, self._min_rows = terms, assigned, min_rows
        self._totals = _sum_by_rule(terms, assigned)[:, :, None]
        self.penalty = penalty
        self.sorted_rows = np.argsort(assigned, kind="stable")
        self.extensions: dict[Rule, _Insertion] = {}

    def score_columns(
        self, passes: np.ndarray, rows: np.ndarray, with_complements: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the gain and best position of each column's rows among the sorted `rows`.

        With complements, each column is followed by its other rows, and the last entry is all rows.
        """
        sums = np.zeros((*self._totals.shape[:2], passes.shape[1]))
        bounds = np.searchsorted(self._assigned[rows], np.arange(len(sums) + 1))
        for index, (begin, end) in enumerate(pairwise(bounds)):
            for start in range(begin, end, _BLOCK_ROWS):
                block = rows[start : min(start + _BLOCK_ROWS, end)]
                sums[index] += self._terms[block].T @ passes[block].astype(np.float32)
        if with_complements:
            covered = _sum_by_rule(self._terms[rows], self._assigned[rows], len(sums))[:, :, None]
            both = np.stack([sums, covered - sums], axis=-1).reshape(*sums.shape[:2], -1)
            sums = np.concatenate([both, covered], axis=-1)
        # A rule at position k takes its rows from the rules k, k + 1, ...
        changes = self._score_groups(self._totals - sums) - self._score_groups(self._totals)
        gains = _sum_suffixes(changes) + self._score_groups(_sum_suffixes(sums))
        # Of equal gains, the last position leaves the earlier rules first.
        return gains.max(axis=0), len(gains) - 1 - gains[::-1].argmax(axis=0)

    def _score_groups(self, sums: np.ndarray) -> np.ndarray:
        """Return the sum of squares that a group's mean explains, or -inf if it is too small."""
        explained = np.square(sums[:, 2:]).sum(axis=1) / np.maximum(sums[:, 1], 1)
        return np.where(sums[:, 0] >= self._min_rows, explained, -np.inf)


def _drop_each(rule: Rule) -> list[Rule]:
    return [rule[:index] + rule[index + 1 :] for index in range(len(rule))]


def _quantize_terms(labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the columns 1, weight and weight × labels as integers whose sums fit in float32.

    Their sums are then exact, so no result depends on the threads or the kernels of BLAS.
    """
    weights = np.ceil(weights / weights.sum() * 2**23)[:, None]
    # Subtracting a row first makes a constant exactly 0.
    labels = labels - labels[0]
    weighted = weights * (labels - (weights * labels).sum(axis=0) / weights.sum())
    scale = np.abs(weighted).sum(axis=0).max() or 1.0
    terms = np.c_[np.ones(len(labels)), weights, np.round(weighted / scale * 2**23)]
    return terms.astype(np.float32)


def _sum_by_rule(terms: np.ndarray, assigned: np.ndarray, rule_count: int = 0) -> np.ndarray:
    return np.stack([np.bincount(assigned, column, rule_count) for column in terms.T], axis=1)


def _sum_suffixes(values: np.ndarray) -> np.ndarray:
    return values[::-1].cumsum(axis=0)[::-1]
