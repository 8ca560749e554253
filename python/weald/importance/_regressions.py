"""The regressions that a tree's members are fitted to, to score the tree for any kind of forest."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from weald import _core
from weald._model.capabilities import Capability
from weald._model.fitted_forest import FittedForest
from weald._model.kaplan_meier import KaplanMeier
from weald._utils.scaling import compute_std

# Ridge penalties, in rows and in expected events.
_MEAN_RIDGE = 10.0
_EFFECT_RIDGE = 5.0
_EVENT_RIDGE = 3.0
_MAX_PERIODS = 3
_MIN_EVENTS_PER_PERIOD = 100
_MAX_LABELS = 16
_MAX_PAIRED_OUTPUTS = 6


@dataclass(frozen=True)
class SlopeRegression:
    """The model ``y = z @ b(x)``, in which the slopes b are 0 if they do not depend on x."""

    #: Rows × responses.
    y: np.ndarray
    #: Rows × 1 × regressors, or rows × responses × regressors if each response has its own.
    z: np.ndarray
    #: Their mean over the rows of positive weight is 1.
    weights: np.ndarray
    ridge: float
    #: What each column of y was divided by.
    scales: np.ndarray | float = 1.0
    #: What was subtracted from y.
    trend: LinearTrend | None = None

    def make_loss(self, model: _core.Model, factors: np.ndarray | float = 1.0) -> _core.TreeLoss:
        """Return the squared error of y times `factors`, with slopes from each tree's members."""
        z, count = self.z.reshape(len(self.y), -1), self.z.shape[2]
        return _core.TreeLoss.make_slope(
            model, self.y * factors, z, count, self.weights, self.ridge
        )

    def compute_labels(self) -> np.ndarray:
        """Return values for each row whose conditional means are 0 wherever the slopes are."""
        return _project_labels((self.y[:, :, None] * self.z).reshape(len(self.y), -1))


def make_ranking_regression(fitted: FittedForest) -> SlopeRegression:
    """Return a regression without units, whose slopes change with all that the trees split on."""
    model = fitted.model
    if Capability.EFFECTS in fitted.capabilities:
        regression = make_effect_regression(fitted)
        return replace(regression, y=_project_labels(regression.y))
    if Capability.SURVIVAL_CURVES in fitted.capabilities:
        return make_hazard_regression(model)
    weights, trend = _normalize_weights(model, None), LinearTrend.fit(model)
    if trend is not None:
        return SlopeRegression(
            trend.residuals, np.ones((len(weights), 1, 1)), weights, _MEAN_RIDGE, trend=trend
        )
    if Capability.CLASSES in fitted.capabilities:
        indicators = _make_projection(model.output_count)
        indicators = indicators[:, 1:] if model.output_count == 2 else indicators
        y = reduce(np.add, (indicators[codes] for codes in model.targets.T.astype(np.intp)))
    elif model.type_name in ("distribution", "quantiles"):
        y = _project_labels(_compute_rank_moments(model.targets, weights))
    else:
        y = _project_labels(standardize_columns(model.targets, weights))
    y -= y[weights.argmax()]  # A constant becomes exactly 0.
    y -= np.average(y, axis=0, weights=weights)
    y /= np.sqrt(np.average(y**2, axis=0, weights=weights).mean()) or 1
    return SlopeRegression(y, np.ones((len(y), 1, 1)), weights, _MEAN_RIDGE)


def make_effect_regression(fitted: FittedForest) -> SlopeRegression:
    """Return the regression of the R-loss, after the best constant effect is subtracted."""
    model, scores = fitted.model, fitted.effect_scores
    weights = _normalize_weights(model, None if scores is None else scores.weights)
    count = model.parameters.get("treatment_count", 1)
    outcomes, treatments = np.split(model.targets, [model.output_count // count], axis=1)
    treatments, z = treatments[:, :count], treatments[:, -count:]
    is_ratio = scores is None and model.type_name == "ratio"
    if scores is not None:
        outcomes, z = scores.outcomes, scores.regressors
    elif is_ratio:  # The targets are z * y and z².
        z = np.sqrt(np.abs(z))
        outcomes = outcomes / np.where(z > 0, z, np.inf)
    if model.type_name != "instrumented":
        treatments = z
    scales = compute_std(outcomes[weights > 0])
    y, treatments, z = (
        standardize_columns(array, weights, center=not is_ratio)
        for array in (outcomes, treatments, z)
    )
    # Uncorrelated regressors of variance 1 make the penalty independent of their coding.
    variances, directions = np.linalg.eigh((z.T * weights) @ z / weights.sum())
    z = z @ directions / np.sqrt(np.where(variances > 1e-10, variances, np.inf))
    effects = np.linalg.lstsq((z.T * weights) @ treatments, (z.T * weights) @ y)[0]
    return SlopeRegression(y - treatments @ effects, z[:, None], weights, _EFFECT_RIDGE, scales)


def make_hazard_regression(model: _core.Model) -> SlopeRegression:
    """Return the least squares of each row's hazard relative to that of all rows.

    With d the row's events in a period, and e those expected from its time at risk, the loss of the
    relative hazard r is (d - r * e)² / e. Censoring that depends on X does not bias its minimum.
    """
    weights = _normalize_weights(model, None)
    time, event = model.targets.T
    counts = KaplanMeier.fit(time, event, weights)
    events, ranks = counts.events, np.searchsorted(counts.times, time)
    hazards = np.divide(events, counts.at_risk, out=np.zeros(len(events)), where=events > 0)
    event_count = np.count_nonzero(weights * event)
    period_count = int(np.clip(event_count // _MIN_EVENTS_PER_PERIOD, 1, _MAX_PERIODS))
    fractions = (np.cumsum(events) - events / 2) / (events.sum() or 1)
    periods = np.minimum((fractions * period_count).astype(np.intp), period_count - 1)
    in_period = np.eye(period_count)[periods]
    expected = np.cumsum(hazards[:, None] * in_period, axis=0)[ranks]
    residuals = event[:, None] * in_period[ranks] - expected
    z = np.sqrt(expected)
    # The factor turns the mean over periods into their sum.
    y = residuals / np.where(z > 0, z, np.inf) * np.sqrt(period_count)
    return SlopeRegression(y, z[:, :, None], weights, _EVENT_RIDGE)


@dataclass(frozen=True)
class LinearTrend:
    """The part of a local linear forest that its trees need not split on."""

    columns: list[int]
    #: Rows × `columns`: each column's centred contribution, in standard deviations of y.
    terms: np.ndarray
    #: Rows × 1: the standardized y minus all terms.
    residuals: np.ndarray

    @classmethod
    def fit(cls, model: _core.Model) -> LinearTrend | None:
        """Fit one ridge regression to all rows. Return None for other types of model."""
        if (columns := model.parameters.get("linear_columns")) is None:
            return None
        weights = _normalize_weights(model, None)
        y, x = np.split(standardize_columns(model.targets, weights), [1], axis=1)
        ridge = max(0.01 * weights.sum(), len(columns)) * np.eye(len(columns))
        terms = x * np.linalg.solve((x.T * weights) @ x + ridge, (x.T * weights) @ y).T
        return cls(list(columns), terms, y - terms.sum(axis=1, keepdims=True))


def standardize_columns(matrix: np.ndarray, weights: np.ndarray, center: bool = True) -> np.ndarray:
    """Divide by the kept rows' `compute_std`, and centre. Rows of zero weight become 0."""
    kept_mask = weights > 0
    kept = matrix[kept_mask]
    scaled = kept / compute_std(kept)
    if center:
        scaled -= scaled[0]  # A constant becomes exactly 0.
        scaled -= np.average(scaled, axis=0, weights=weights[kept_mask])
    result = np.zeros(matrix.shape)
    result[kept_mask] = scaled
    return result


def _compute_rank_moments(y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return ranks and their products, whose means change with location, spread and dependence."""
    ranks = np.empty(y.shape)
    for output, values in enumerate(y.T):
        codes = np.unique_inverse(values).inverse_indices
        totals = np.bincount(codes, weights)
        ranks[:, output] = (np.cumsum(totals) - totals / 2)[codes]
    ranks = standardize_columns(ranks, weights)
    first = second = np.arange(ranks.shape[1])
    if ranks.shape[1] <= _MAX_PAIRED_OUTPUTS:
        first, second = np.triu_indices(ranks.shape[1])
    return np.c_[ranks, ranks[:, first] * ranks[:, second]]


def _project_labels(labels: np.ndarray) -> np.ndarray:
    """Return few columns, in which rows have about the same distances."""
    count = labels.shape[1]
    return labels if count <= _MAX_LABELS else labels @ _make_projection(count)


def _make_projection(count: int) -> np.ndarray:
    if count <= _MAX_LABELS:
        return np.eye(count)
    return np.random.default_rng(0).normal(scale=_MAX_LABELS**-0.5, size=(count, _MAX_LABELS))


def _normalize_weights(model: _core.Model, weights: np.ndarray | None) -> np.ndarray:
    if weights is None or not weights.any():
        weights = model.kept_mask * (model.row_weights if len(model.row_weights) else 1.0)
    weights = weights / weights.max()
    return weights / weights[weights > 0].mean()
