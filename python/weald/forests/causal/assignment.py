"""How a treatment or an instrument is assigned, given X."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from weald import _core
from weald._data.limits import check_magnitude
from weald._data.validation import check_vector
from weald._utils.scaling import compute_spread_scale
from weald.forests.causal.nuisance import NuisanceFitter

# The scores divide by the variance, so its forest needs large leaves.
_VARIANCE_MIN_SAMPLES_SPLIT = 21


@dataclass(frozen=True)
class Assignment:
    """Matrices with a row for each training row and a column for each effect."""

    #: The treatment minus its conditional mean.
    residuals: np.ndarray
    #: What a row's residual outcome is multiplied by in its doubly robust score.
    debiasing: np.ndarray
    #: These two are as in `EffectScores`.
    overlap: np.ndarray
    arms: np.ndarray | None = None


def estimate_assignment(fitter: NuisanceFitter, values: Any, name: str) -> Assignment:
    """Read one column as two arms if it takes two values, and otherwise as doses."""
    values = fitter.overwrite_dropped_rows(check_vector(values, fitter.data.row_count, name))
    check_magnitude(values, name)
    low, high = values.min(), values.max()
    if low == high or ((values != low) & (values != high)).any():
        return estimate_dose_assignment(fitter, values, name)
    fitter.select_strata(values, name)
    key = f"{name}_hat"
    if fitter.strata is None or fitter.user_estimates.get(key) is not None:
        means = fitter.estimate_mean(key, values)
    else:
        indicators = (values[:, None] == [low, high]).astype(np.float64)
        fitted = fitter.fit_stratified_propensities(key, indicators, fitter.strata)
        means = fitter.store_estimate(key, fitted @ [low, high])
    step = high - low
    propensity = check_propensities((means - low) / step, key, low, high)
    arms = make_arm_assignment((values == high).astype(np.intp), np.c_[1 - propensity, propensity])
    return Assignment(arms.residuals * step, arms.debiasing / step, arms.overlap, arms.arms)


def make_arm_assignment(arms: np.ndarray, propensities: np.ndarray) -> Assignment:
    """Compare each arm with arm 0."""
    indicators = arms[:, None] == np.arange(propensities.shape[1])
    with np.errstate(divide="ignore"):
        inverse = np.where(indicators, 1 / propensities, 0)
    residuals = (indicators - propensities)[:, 1:]
    return Assignment(residuals, inverse[:, 1:] - inverse[:, :1], propensities, arms)


def estimate_dose_assignment(fitter: NuisanceFitter, doses: np.ndarray, name: str) -> Assignment:
    """Read each column as a continuous treatment."""
    validate_nonconstant(doses, name)
    columns = doses.reshape(len(doses), -1)
    scales = compute_spread_scale(columns)
    kept_doses = columns[fitter.data.kept_mask] / scales
    if (rank := np.linalg.matrix_rank(kept_doses - kept_doses.mean(axis=0))) < len(scales):
        raise ValueError(
            f"The {len(scales)} columns of {name} are collinear, with rank {rank} after centring. "
            "Drop one that the others determine."
        )
    fitter.select_strata(doses, name)
    residuals = fitter.compute_residuals(f"{name}_hat", doses)
    scaled, products = residuals / scales, np.outer(scales, scales)
    key, shape = f"{name}_variance", doses.shape + doses.shape[1:]
    variances = fitter.read_user_estimate(key, shape)
    if variances is None:
        variances = _estimate_covariances(fitter, key, scaled) * products
        variances = fitter.store_estimate(key, variances.reshape(shape))
    covariances = variances.reshape(-1, *products.shape) / products
    diagonals = np.diagonal(covariances, axis1=1, axis2=2)
    if (diagonals < 0).any():
        row = diagonals.min(axis=1).argmin()
        raise ValueError(f"{key} must not be negative, got {variances[row]} in row {row}.")
    is_invertible = np.linalg.slogdet(covariances).sign > 0
    debiasing = np.full_like(scaled, np.nan)
    solved = np.linalg.solve(covariances[is_invertible], scaled[is_invertible, :, None])
    debiasing[is_invertible] = solved[..., 0] / scales
    return Assignment(residuals, debiasing, diagonals / kept_doses.var(axis=0))


def validate_nonconstant(doses: np.ndarray, name: str) -> None:
    """Raise if a column is constant."""
    columns = doses.reshape(len(doses), -1)
    for column in np.flatnonzero(np.ptp(columns, axis=0) == 0):
        subject = name if doses.ndim == 1 else f"Column {column} of {name}"
        raise ValueError(
            f"{subject} is {columns[0, column]:g} in every row of positive weight, so there "
            "is no effect to estimate. It needs both treated and untreated rows, or several doses."
        )


def check_propensities(
    values: np.ndarray, name: str, low: float = 0, high: float = 1
) -> np.ndarray:
    """Return probabilities without their rounding errors beyond 0 and 1."""
    for index in np.argwhere(np.abs(values - 0.5) > 0.5 + 1e-9):
        value = low + (high - low) * values[*index]
        raise ValueError(f"{name} must be in [{low:g}, {high:g}], got {value:g} in row {index[0]}.")
    return values.clip(0, 1)


def _estimate_covariances(fitter: NuisanceFitter, name: str, residuals: np.ndarray) -> np.ndarray:
    row_count, column_count = residuals.shape
    options = {"min_samples_split": _VARIANCE_MIN_SAMPLES_SPLIT}
    model = fitter.fit_model(name, "regression", options, y=residuals**2)
    products = (residuals[:, :, None] * residuals[:, None, :]).reshape(row_count, -1)
    means, _ = _core.predict_means(model, fitter.make_oob_query(), products, False, fitter.context)
    return means.reshape(row_count, column_count, column_count)
