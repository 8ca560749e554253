"""Accuracy. A metric takes the target and a prediction; its first score is the primary one."""

from collections.abc import Callable
from typing import Any

import numpy as np

Metric = Callable[[np.ndarray, Any], dict[str, float]]

LEVELS = (np.arange(20) + 0.5) / 20


def score_crps(target: np.ndarray, quantiles: np.ndarray) -> dict[str, float]:
    """Twice the pinball loss at LEVELS, averaged over levels, rows and responses."""
    error = target[..., None] - quantiles.reshape(*target.shape, len(LEVELS))
    return {"CRPS": 2 * np.maximum(LEVELS * error, (LEVELS - 1) * error).mean()}


def score_first_crps(target: np.ndarray, quantiles: np.ndarray) -> dict[str, float]:
    rows = len(target)
    return score_crps(
        target.reshape(rows, -1)[:, 0], quantiles.reshape(rows, -1, len(LEVELS))[:, 0]
    )


def score_rmse(target: np.ndarray, prediction: Any) -> dict[str, float]:
    """Score estimates. For a tuple with standard errors, add the coverage of 95% intervals."""
    if not isinstance(prediction, tuple):
        return {"RMSE": np.sqrt(np.mean((prediction.reshape(target.shape) - target) ** 2))}
    estimate, std_error = (np.reshape(part, target.shape) for part in prediction)
    covered = np.abs(estimate - target) <= 1.96 * std_error
    return score_rmse(target, estimate) | {"coverage": covered.mean()}


def score_mae(target: np.ndarray, prediction: np.ndarray) -> dict[str, float]:
    return {"MAE": np.mean(np.abs(prediction.reshape(target.shape) - target))}


def score_auc(target: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    negatives = np.sort(probabilities[target == 0, 1])
    positives = probabilities[target == 1, 1]
    below = np.mean([negatives.searchsorted(positives, side) for side in ("left", "right")])
    return {"AUC": below / len(negatives)}


def score_brier(target: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    observed = np.eye(probabilities.shape[1])[target]
    return {"Brier": ((probabilities - observed) ** 2).sum(axis=1).mean()}


def score_classes(target: np.ndarray, prediction: np.ndarray) -> dict[str, float]:
    """Score labels by the misclassification rate. For probabilities, add the Brier score."""
    if prediction.ndim == 1:
        return {"error rate": np.mean(prediction != target)}
    return score_classes(target, prediction.argmax(axis=1)) | score_brier(target, prediction)
