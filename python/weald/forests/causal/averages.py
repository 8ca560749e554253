"""Average effects in a population, each with its standard error: outputs × treatments."""

import numpy as np

from weald._model.effect_scores import EffectScores, compute_effect_residuals
from weald._utils.scaling import compute_spread_scale

type Average = tuple[np.ndarray, np.ndarray]


def average_all_rows(sample: EffectScores) -> Average:
    """Average the doubly robust scores."""
    return sample.compute_mean(sample.scores), sample.compute_std_error(sample.scores)


def average_one_arm(sample: EffectScores, arm: int) -> Average:
    """Average over one of two arms, with the other arm's rows weighted by their odds."""
    is_in_arm, compute_mean = np.asarray(sample.arms == arm), sample.compute_mean
    if is_in_arm.all() or not is_in_arm.any():
        raise ValueError(
            "The rows to average over must include both treated rows and controls, got "
            f"{np.count_nonzero(sample.arms == 1)} treated rows of {len(is_in_arm)}."
        )
    propensity, other_propensity = sample.overlap[:, arm], sample.overlap[:, 1 - arm]
    odds = np.where(is_in_arm, 0, propensity / other_propensity)
    is_compared = is_in_arm & (True if sample.has_contrast is None else sample.has_contrast[:, 0])
    contrast = is_compared / compute_mean(is_compared) - odds / compute_mean(odds)
    # The difference between the arms' treatment values, which is 1 for a coding as 0 and 1.
    centred = (sample.arms == 1) - sample.overlap[:, 1]
    step = np.abs(sample.regressors).sum() / np.abs(centred).sum()
    residuals = compute_effect_residuals(sample.outcomes, sample.regressors, sample.effects)
    correction = ((2 * arm - 1) / step * contrast[:, None] * residuals)[..., None]
    arm_weights = (is_in_arm / compute_mean(is_in_arm))[:, None, None]
    mean_effect = compute_mean(arm_weights * sample.effects)
    influence = correction + arm_weights * (sample.effects - mean_effect)
    return mean_effect + compute_mean(correction), sample.compute_std_error(influence)


def average_by_overlap(sample: EffectScores) -> Average:
    """Regress the residual outcomes on the residual treatments, which divides by no propensity."""
    scales = compute_spread_scale(sample.regressors)
    regressors = (sample.regressors - sample.compute_mean(sample.regressors)) / scales
    outcomes = sample.outcomes - sample.compute_mean(sample.outcomes)
    weighted = regressors * (sample.weights / sample.weights.sum())[:, None]
    moments = weighted.T @ regressors
    if (rank := np.linalg.matrix_rank(moments)) < len(scales):
        raise ValueError(
            f"target='overlap' needs residual treatments of rank {len(scales)}, got rank {rank}: "
            "X determines the treatment of these rows, so they have no overlap."
        )
    inverse = np.linalg.inv(moments)
    slopes = outcomes.T @ weighted @ inverse
    residuals = outcomes - regressors @ slopes.T
    influence = residuals[:, :, None] * (regressors @ inverse)[:, None, :]
    return slopes / scales, sample.compute_std_error(influence) / scales
