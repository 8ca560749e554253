"""For each kind of forest: the labels that select rules, and what a rule estimates."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from weald._model.classes import split_by_classes
from weald._model.kaplan_meier import KaplanMeier
from weald._utils.scaling import compute_std

# The search takes time in proportion to the number of labels.
_MAX_LABELS = 12
_SPLIT_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True, eq=False)
class Target:
    """The observations of all rows. Methods take the indices of rows of positive weight."""

    values: np.ndarray
    #: The largest is 1.
    weights: np.ndarray
    #: The name of each entry of an estimate.
    names: tuple[str, ...]
    #: The name of the error.
    measure: ClassVar[str]

    def make_labels(self, rows: np.ndarray) -> np.ndarray:
        """Return the matrix whose squared error the rules minimize."""
        values = self.values[rows]
        labels = values / compute_std(values)
        if labels.shape[1] <= _MAX_LABELS:
            return labels
        labels -= labels.mean(axis=0)
        return labels @ np.linalg.eigh(labels.T @ labels).eigenvectors[:, -_MAX_LABELS:]

    def compute_estimate(self, rows: np.ndarray) -> np.ndarray:
        """Return the prediction of a rule that has these rows."""
        weights, values = self.weights[rows], self.values[rows]
        return values[0] + (weights[:, None] / weights.sum() * (values - values[0])).sum(axis=0)


class LossTarget(Target):
    """A target whose error is a mean loss of single rows."""

    def compute_losses(self, rows: np.ndarray, estimate: np.ndarray) -> np.ndarray:
        """Return rows × responses."""
        raise NotImplementedError

    def convert_losses(self, mean_losses: np.ndarray) -> np.ndarray:
        """Return mean losses as `measure`."""
        return mean_losses


class InfluenceTarget(Target):
    """A target that no single row reveals, so that its error is that of the estimate."""

    measure = "standard error"

    def compute_influence(self, rows: np.ndarray) -> np.ndarray:
        """Return each row's term in the error of the estimate."""
        raise NotImplementedError

    def compute_std_error(self, rows: np.ndarray, units: np.ndarray) -> np.ndarray:
        """Return the cluster-robust standard error. The rows have at least two `units`."""
        indices = np.unique(units, return_inverse=True)[1]
        terms = np.array([np.bincount(indices, term) for term in self.compute_influence(rows).T])
        return np.hypot.reduce(terms, axis=1) * np.sqrt(1 + 1 / indices.max())


@dataclass(frozen=True, eq=False)
class MeanTarget(LossTarget):
    """The means of one or several outputs."""

    measure = "RMSE"
    #: They keep the squares from overflowing.
    scales: np.ndarray = field(kw_only=True)

    def compute_losses(self, rows: np.ndarray, estimate: np.ndarray) -> np.ndarray:
        """Return the squared errors, in units of `scales`."""
        return np.square(self.values[rows] / self.scales - estimate / self.scales)

    def convert_losses(self, mean_losses: np.ndarray) -> np.ndarray:
        """Return the errors in the units of y."""
        return np.sqrt(mean_losses) * self.scales


@dataclass(frozen=True, eq=False)
class QuantileTarget(LossTarget):
    """Quantiles of one output."""

    measure = "pinball loss"
    levels: np.ndarray = field(kw_only=True)

    def make_labels(self, rows: np.ndarray) -> np.ndarray:
        """Return whether each row exceeds marginal quantiles, which reveals changes of spread."""
        extremes = self.levels.min(), self.levels.max()
        return 1.0 * (
            self.values[rows] > self._compute_quantiles(rows, [*_SPLIT_LEVELS, *extremes])
        )

    def compute_estimate(self, rows: np.ndarray) -> np.ndarray:
        """Return the quantiles at `levels`."""
        return self._compute_quantiles(rows, self.levels.tolist())

    def compute_losses(self, rows: np.ndarray, estimate: np.ndarray) -> np.ndarray:
        """Return the mean pinball loss over `levels`."""
        residuals = self.values[rows] - estimate
        return (residuals * (self.levels - (residuals < 0))).mean(axis=1, keepdims=True)

    def _compute_quantiles(self, rows: np.ndarray, levels: list[float]) -> np.ndarray:
        y = self.values[rows, 0]
        return np.quantile(y, levels, weights=self.weights[rows], method="inverted_cdf")


@dataclass(frozen=True, eq=False)
class ClassTarget(LossTarget):
    """Class probabilities. `values` holds each response's index in its `classes`."""

    measure = "error rate"
    classes: list[np.ndarray] = field(kw_only=True)

    def make_labels(self, rows: np.ndarray) -> np.ndarray:
        """Return indicators of the most frequent classes, whose squared error is Brier's score."""
        indicators = []
        for codes, labels in zip(self.values[rows].T, self.classes, strict=True):
            order = np.argsort(-np.bincount(codes, self.weights[rows]), kind="stable")
            indicators.append(codes[:, None] == order[: 1 if len(labels) == 2 else _MAX_LABELS])
        return np.hstack(indicators, dtype=np.float64)

    def compute_estimate(self, rows: np.ndarray) -> np.ndarray:
        """Return the class fractions of each response in turn."""
        weights, pairs = self.weights[rows], zip(self.values[rows].T, self.classes, strict=True)
        totals = [np.bincount(codes, weights, len(labels)) for codes, labels in pairs]
        return np.concatenate([total / total.sum() for total in totals])

    def compute_losses(self, rows: np.ndarray, estimate: np.ndarray) -> np.ndarray:
        """Return whether each response differs from its most probable class."""
        parts = split_by_classes(self.classes, estimate)
        return self.values[rows] != [part.argmax() for part in parts]

    def convert_losses(self, mean_losses: np.ndarray) -> np.ndarray:
        """Return fractions, which a correction may have taken beyond 1."""
        return mean_losses.clip(max=1)


class EffectTarget(InfluenceTarget):
    """Average effects. `values` holds the doubly robust scores."""

    def compute_influence(self, rows: np.ndarray) -> np.ndarray:
        """Return the weighted deviations of the scores."""
        fractions = self.weights[rows] / self.weights[rows].sum()
        return fractions[:, None] * (self.values[rows] - self.compute_estimate(rows))


@dataclass(frozen=True, eq=False)
class SurvivalTarget(InfluenceTarget):
    """The probability of the event by `horizon`. `values` holds the time and the event flag."""

    horizon: float = field(kw_only=True)

    def make_labels(self, rows: np.ndarray) -> np.ndarray:
        """Return the log-rank scores."""
        time, event = self.values[rows].T
        return self._fit_curve(rows).compute_residuals(time, event, self.horizon)[:, None]

    def compute_estimate(self, rows: np.ndarray) -> np.ndarray:
        """Return one minus the Kaplan-Meier estimate."""
        return np.atleast_1d(1 - self._fit_curve(rows).compute_survival(self.horizon))

    def compute_influence(self, rows: np.ndarray) -> np.ndarray:
        """Return the terms of the infinitesimal jackknife."""
        time, event = self.values[rows].T
        derivatives = self._fit_curve(rows).compute_influence(time, event, self.horizon)
        return (self.weights[rows] * derivatives)[:, None]

    def compute_std_error(self, rows: np.ndarray, units: np.ndarray) -> np.ndarray:
        """Return at least the effect of one row, since an estimate of 0 or 1 is not certain."""
        return super().compute_std_error(rows, units).clip(min=1 / len(rows))

    def _fit_curve(self, rows: np.ndarray) -> KaplanMeier:
        time, event = self.values[rows].T
        return KaplanMeier.fit(time, event, self.weights[rows])
