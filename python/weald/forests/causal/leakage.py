"""Detection of priorities that were computed from the outcomes that are to evaluate them.

Agreement with a forest's predictions proves nothing, since a valid rule can agree with them too.
But in-sample and out-of-bag predictions differ by noise, of which a valid rule is independent.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from weald._model.effect_scores import EffectScores

_MIN_PROBE_ROWS, _MAX_PROBE_ROWS = 64, 256
#: The rows that the two compared orders must rank differently for the comparison to count.
_MIN_DISPLACED_ROWS = 20
#: In-sample predictions fit a valid rule about as well as out-of-bag ones, at best twice as well.
_MAX_RANK_ERROR_RATIO = 0.1


def select_probe_rows(weights: np.ndarray) -> np.ndarray:
    """Return the evenly spaced rows whose in-sample predictions a forest stores."""
    rows = np.flatnonzero(weights)
    count = min(len(rows), np.clip(len(rows) // 8, _MIN_PROBE_ROWS, _MAX_PROBE_ROWS))
    return rows[np.arange(count) * len(rows) // max(count, 1)]


@dataclass(frozen=True)
class OutcomeStatistics:
    """The functions of the training outcomes that a forest stores, for one effect."""

    scores: np.ndarray
    out_of_bag: np.ndarray
    probe_rows: np.ndarray
    #: For `probe_rows`.
    in_sample: np.ndarray
    is_clustered: bool

    def identify_source(self, priorities: np.ndarray, rows: np.ndarray) -> str | None:
        """Return the statistic that `priorities` reproduce on `rows`, or None."""
        is_selected = np.isin(self.probe_rows, rows)
        for probes in np.ones_like(is_selected), is_selected:
            rule, in_sample, out_of_bag = (
                priorities[self.probe_rows[probes]],
                self.in_sample[probes],
                self.out_of_bag[self.probe_rows[probes]],
            )
            # Rows with equal X share one prediction, and count once.
            distinct = np.unique(in_sample, return_index=True)[1]
            # With clusters, in-sample predictions also reflect their cluster's true effect.
            ratio = 0 if self.is_clustered else _MAX_RANK_ERROR_RATIO
            if _is_copy(rule, in_sample, out_of_bag) or self._is_ordered_by(
                rule[distinct], in_sample[distinct], out_of_bag[distinct], ratio
            ):
                return "in-sample predictions"
            if self._is_ordered_by(rule, out_of_bag, in_sample):
                return "out-of-bag predictions"
        is_finite = np.isfinite(self.scores)
        rows = rows[is_finite[rows]]
        rule, scores, out_of_bag = priorities[rows], self.scores[rows], self.out_of_bag[rows]
        if _is_copy(rule, out_of_bag, scores):
            return "out-of-bag predictions"
        if _is_copy(rule, scores, out_of_bag) or self._is_ordered_by(rule, scores, out_of_bag):
            return "scores_"
        return None

    def _is_ordered_by(
        self, rule: np.ndarray, source: np.ndarray, reference: np.ndarray, ratio: float = 0
    ) -> bool:
        """Return whether `rule`'s rank error by `source` is <= `ratio` * that by `reference`."""
        # A cluster-level covariate of few values can follow one order and not the other.
        if self.is_clustered and len(np.unique(rule)) < _MIN_DISPLACED_ROWS:
            return False
        for ranks in scipy.stats.rankdata(rule), scipy.stats.rankdata(-rule):
            by_source, by_reference = np.empty((2, len(ranks)))
            by_source[np.argsort(source, kind="stable")] = np.sort(ranks)
            by_reference[np.argsort(reference, kind="stable")] = np.sort(ranks)
            error, reference_error = ((ranks - [by_source, by_reference]) ** 2).sum(axis=1)
            displaced_count = np.count_nonzero(by_source != by_reference)
            if displaced_count >= _MIN_DISPLACED_ROWS and error <= ratio * reference_error:
                return True
        return False


def validate_priorities(
    priorities: np.ndarray,
    rule_names: list[str] | None,
    rows: np.ndarray,
    effect_scores: EffectScores,
) -> None:
    """Raise if a column of `priorities` reproduces a statistic of any effect."""
    statistics = _list_statistics(effect_scores)
    for index, column in enumerate(priorities.reshape(len(priorities), -1).T):
        for effect in statistics:
            if source := effect.identify_source(column, rows):
                label = repr(rule_names[index]) if rule_names else index
                name = "priorities" if priorities.ndim == 1 else f"Column {label} of priorities"
                raise ValueError(
                    f"{name} must not depend on the training outcomes, but ranks the rows as this "
                    f"forest's own {source} do, which makes noise look like an effect. Use a "
                    "covariate, or split the data: predict the priorities with a forest fitted on "
                    "other rows (other clusters, if there are any)."
                )


def _list_statistics(source: EffectScores) -> list[OutcomeStatistics]:
    scores, effects = (v.reshape(len(v), -1).T for v in (source.scores, source.effects))
    probe_rows, in_sample = select_probe_rows(source.weights), source.probe_effects
    if in_sample is None:  # They are optional in a saved model.
        probe_rows, in_sample = probe_rows[:0], np.empty((0, len(effects)))
    return [
        OutcomeStatistics(score, effect, probe_rows, probes, source.clusters is not None)
        for score, effect, probes in zip(scores, effects, in_sample.T, strict=True)
    ]


def _is_copy(rule: np.ndarray, source: np.ndarray, reference: np.ndarray) -> bool:
    """Return whether a varying `rule` equals `source` up to its sign, and not `reference` too."""
    if len(np.unique(rule)) < 2 or np.allclose(source, reference, rtol=1e-6, atol=0):
        return False
    return np.array_equal(rule, source) or np.array_equal(rule, -source)
