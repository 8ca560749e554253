"""Rank-weighted average effects (Yadlowsky, Fleming, Shah, Brunskill and Wager 2021)."""

from collections.abc import Sequence

import numpy as np

from weald._model.effect_scores import EffectScores
from weald._utils.scaling import compute_spread_scale
from weald.results.estimate import Estimate
from weald.results.rank_effect import RankEffect


def compute_rank_effect(
    sample: EffectScores,
    scores: np.ndarray,
    priorities: np.ndarray,
    rule_names: Sequence[str] | None,
    weighting: str,
    q: np.ndarray,
    n_resamples: int,
    seed: int,
    level: float,
) -> RankEffect:
    """Evaluate rules on all rows, and on shared half-samples of clusters for standard errors."""
    scale = compute_spread_scale(scores)
    rules = priorities.reshape(len(scores), -1).T
    orders = np.argsort(-rules, kind="stable")
    rankings = [
        (order, np.unique(-column[order], return_inverse=True)[1], scores[order] / scale)
        for order, column in zip(orders, rules, strict=True)
    ]

    def evaluate_rules(weights: np.ndarray) -> np.ndarray:
        curves = np.array(
            [_compute_toc(s, weights[order], ties, weighting, q) for order, ties, s in rankings]
        )
        return np.r_[curves, curves[1:] - curves[0]]

    clusters = np.arange(len(scores)) if sample.clusters is None else sample.clusters
    unit_count, rng = clusters.max() + 1, np.random.default_rng(seed)
    masks = ((rng.permutation(unit_count) < unit_count // 2)[clusters] for _ in range(n_resamples))
    replicates = [evaluate_rules(sample.weights * mask) for mask in masks]
    std_errors = np.std(replicates, axis=0, ddof=1) * scale
    values = evaluate_rules(sample.weights) * scale
    title = "AUTOC" if weighting == "autoc" else "Qini"
    if priorities.ndim == 1:
        toc = Estimate(values[0, 1:], std_errors[0, 1:], level, tuple(f"{value:g}" for value in q))
        return RankEffect(values[0, 0], std_errors[0, 0], level, (title,), q=q, toc=toc)
    rule_names = rule_names or [f"rule {index}" for index in range(len(orders))]
    labels = [*rule_names, *(f"{name} - {rule_names[0]}" for name in rule_names[1:])]
    toc_names = tuple(f"{label}, {value:g}" for label in labels for value in q)
    toc = Estimate(values[:, 1:], std_errors[:, 1:], level, toc_names)
    names = tuple(f"{title} of {label}" for label in labels)
    return RankEffect(values[:, 0], std_errors[:, 0], level, names, q=q, toc=toc)


def _compute_toc(
    scores: np.ndarray, weights: np.ndarray, ties: np.ndarray, weighting: str, q: np.ndarray
) -> np.ndarray:
    """Return the area and then the curve, from rows in descending order of priority."""
    rows = np.flatnonzero(weights)
    scores, weights, ties = scores[rows], weights[rows] / weights.sum(), ties[rows]
    tied_means = np.bincount(ties, weights * scores)[ties] / np.bincount(ties, weights)[ties]
    fractions = np.cumsum(weights)
    excess = np.cumsum(weights * (tied_means - np.sum(weights * scores)))
    area = np.sum(weights * (excess / fractions if weighting == "autoc" else excess))
    return np.r_[area, np.interp(q, np.r_[0, fractions], np.r_[0, excess]) / q]
