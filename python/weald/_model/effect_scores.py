"""The per-row statistics from which the summaries of an effect are computed."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from weald._utils.scaling import compute_spread_scale


@dataclass(frozen=True, eq=False)
class EffectScores:
    """Arrays with the training rows first. Effects and scores are rows × outputs × treatments."""

    #: Zero for the rows that summaries exclude.
    weights: np.ndarray
    clusters: np.ndarray | None
    #: The outcomes minus their conditional means.
    outcomes: np.ndarray
    #: What the effects multiply in the conditional mean of `outcomes`.
    regressors: np.ndarray
    #: Each arm's propensity or, for doses, the fraction of each one's variance that X leaves.
    overlap: np.ndarray
    #: Each row's arm, from 0; None for doses.
    arms: np.ndarray | None
    #: The out-of-bag estimates.
    effects: np.ndarray
    #: The doubly robust scores.
    scores: np.ndarray
    #: With fixed effects and arms: whether each row's stratum has both arms of each contrast.
    has_contrast: np.ndarray | None = None

    # Keyword-only fields have no entry per row.
    #: The in-sample estimates of the probe rows, to detect leakage: probe rows × effects.
    probe_effects: np.ndarray | None = field(default=None, kw_only=True)
    #: Hashes of the training rows' pandas index, without and with their order.
    index_hashes: tuple[int, int] | None = field(default=None, kw_only=True)

    def to_state(self) -> dict[str, Any]:
        """Return what is saved. The field names are part of format 2."""
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> EffectScores:
        """Restore the result of `to_state`. Fields that it lacks take their defaults."""
        return cls(**state)

    def select_rows(self, rows: np.ndarray) -> EffectScores:
        """Return the given rows, with their clusters renumbered from 0."""
        arrays = {item.name: getattr(self, item.name) for item in fields(self) if not item.kw_only}
        selected = {name: array[rows] for name, array in arrays.items() if array is not None}
        if self.clusters is not None:
            selected["clusters"] = np.unique(selected["clusters"], return_inverse=True)[1]
        return EffectScores(**arrays | selected)

    def compute_mean(self, values: np.ndarray) -> np.ndarray:
        """Return the weighted mean over rows."""
        return np.average(values, axis=0, weights=self.weights)

    def compute_std_error(self, influence: np.ndarray) -> np.ndarray:
        """Return the cluster-robust standard error of the weighted mean of `influence`."""
        terms = (influence - self.compute_mean(influence)).reshape(len(influence), -1)
        terms = terms * (self.weights / self.weights.sum())[:, None]
        if self.clusters is not None:
            terms = np.stack([np.bincount(self.clusters, column) for column in terms.T], axis=1)
        norms = np.hypot.reduce(terms, axis=0)  # It forms no square, which could overflow.
        return (norms * np.sqrt(len(terms) / (len(terms) - 1))).reshape(influence.shape[1:])

    def compute_oob_score(self) -> float:
        """Return the R-score of the out-of-bag effects."""
        return compute_r_score(self.outcomes, self.regressors, self.effects, self.weights)


def compute_effect_residuals(
    outcomes: np.ndarray, regressors: np.ndarray, effects: np.ndarray
) -> np.ndarray:
    """Return the outcomes minus the part that the effects explain: rows × outputs."""
    return outcomes - np.einsum("nok,nk->no", effects, regressors)


def compute_r_score(
    outcomes: np.ndarray, regressors: np.ndarray, effects: np.ndarray, weights: np.ndarray
) -> float:
    """Return the mean over outputs. An output that a constant effect fits exactly scores 0."""
    if not weights.any():
        return np.nan
    arrays = outcomes, regressors, effects, weights
    outcomes, regressors, effects, weights = (array[weights > 0] for array in arrays)
    scales = np.sqrt(weights)[:, None] / compute_spread_scale(outcomes)
    design = np.sqrt(weights)[:, None] * regressors / compute_spread_scale(regressors)
    scaled = outcomes * scales
    baseline = ((scaled - design @ np.linalg.lstsq(design, scaled)[0]) ** 2).sum(axis=0)
    loss = ((compute_effect_residuals(outcomes, regressors, effects) * scales) ** 2).sum(axis=0)
    return float(1 - np.divide(loss, baseline, out=np.ones_like(loss), where=baseline > 0).mean())
