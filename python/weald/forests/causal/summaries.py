"""The summaries of a fitted forest of effects, which are computed from its stored scores."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from sklearn.exceptions import NotFittedError

from weald._data.validation import (
    check_level,
    check_probabilities,
    check_response,
    get_response_names,
)
from weald._model.effect_scores import EffectScores, compute_effect_residuals
from weald._model.estimator import ForestEstimator
from weald._model.fitted_forest import FittedForest
from weald._utils.constraints import Choice, IntRange, draw_seed, is_integer
from weald.forests.base import FittedAttribute
from weald.forests.causal import averages
from weald.forests.causal.design import read_design_matrix
from weald.forests.causal.leakage import validate_priorities
from weald.forests.causal.overlap import plot_overlap, warn_if_poor_overlap
from weald.forests.causal.projection import fit_regression
from weald.forests.causal.ranking import compute_rank_effect
from weald.forests.causal.subset import find_summary_rows
from weald.forests.causal.variation import Arms, AssignedVariables, Doses, validate_variation
from weald.results.coefficients import Coefficients
from weald.results.estimate import Estimate
from weald.results.rank_effect import RankEffect


class EffectSummaryMixin(ForestEstimator):
    """For a forest whose fit stores `EffectScores` and sets `nuisances_`."""

    nuisances_ = FittedAttribute[dict[str, np.ndarray]]()

    @property
    def effect_names_(self) -> tuple[str, ...]:
        """A name for each entry of one row's estimate."""
        return join_effect_labels(self.get_fitted_forest().effect_labels)

    @property
    def scores_(self) -> np.ndarray:
        """Each training row's doubly robust score: a noisy but unbiased estimate of its effect."""
        fitted = self.get_fitted_forest()
        return fitted.reshape_estimates(get_effect_scores(fitted).scores).copy()

    @property
    def oob_prediction_(self) -> np.ndarray:
        """Each training row's effect, from the trees that did not draw it."""
        fitted = self.get_fitted_forest()
        return fitted.reshape_estimates(get_effect_scores(fitted).effects).copy()

    @property
    def oob_r_loss_(self) -> float:
        """The mean squared residual outcome given the out-of-bag effects; lower is better."""
        scores = get_effect_scores(self.get_fitted_forest())
        sample = scores.select_rows(find_summary_rows(scores))
        residuals = compute_effect_residuals(sample.outcomes, sample.regressors, sample.effects)
        return float(sample.compute_mean(residuals**2).mean())

    @property
    def oob_score_(self) -> float:
        """The R-score of the out-of-bag effects, as in `score`."""
        return get_effect_scores(self.get_fitted_forest()).compute_oob_score()

    def average_treatment_effect(
        self, target: str = "all", *, subset: Any = None, level: float = 0.95
    ) -> Estimate:
        """Estimate the average effect, doubly robustly and with cluster-robust errors.

        Parameters
        ----------
        target : {"all", "treated", "control", "overlap"}, default="all"
            The population. "overlap" weights each row by the conditional variance of its
            treatment, and so stays stable where propensities are near 0 or 1.
        subset : array-like of bool or int, default=None
            The training rows to average over, as a mask or as indices. Choose them by X only:
            they must include every arm.
        level : float, default=0.95
            The confidence level.

        Returns
        -------
        Estimate
            Shaped like the prediction for one row.
        """
        fitted, variables = self.get_fitted_forest(), self._get_assigned_variables()
        level = check_level(level)
        sample, _ = _select_sample(fitted, variables, target, subset)
        # An infinite weight makes the result NaN, after an OverlapWarning.
        with np.errstate(divide="ignore", invalid="ignore"):
            if target == "all":
                average = averages.average_all_rows(sample)
            elif target == "overlap":
                average = averages.average_by_overlap(sample)
            else:
                average = averages.average_one_arm(sample, int(target == "treated"))
        estimate, std_error = (array.reshape(fitted.estimate_shape)[()] for array in average)
        names = join_effect_labels(fitted.effect_labels or [[f"average effect ({target})"]])
        return Estimate(estimate, std_error, level, names)

    def best_linear_projection(
        self,
        covariates: Any = None,
        target: str = "all",
        *,
        subset: Any = None,
        effect: int | str | None = None,
        level: float = 0.95,
    ) -> Coefficients:
        """Fit the linear function of some covariates that is closest to the true effect.

        The doubly robust scores are regressed on the covariates (Semenova and Chernozhukov 2021).
        This needs statsmodels, from the extra `stats`.

        Parameters
        ----------
        covariates : table of shape (n_samples, n_covariates), default=None
            A row for each training row. Each level of a category is compared with the first.
            Each level needs two rows, or clusters, and every arm. None fits only the intercept.
        target : {"all", "overlap"}, default="all"
            The population, as in `average_treatment_effect`.
        subset : array-like of bool or int, default=None
            The training rows to use, as a mask or as indices.
        effect : int or str, default=None
            Which of `effect_names_`, if there are several.
        level : float, default=0.95
            The confidence level.

        Returns
        -------
        Coefficients
        """
        fitted, variables = self.get_fitted_forest(), self._get_assigned_variables()
        level = check_level(level)
        Choice("all", "overlap").check("target", target)
        sample, rows = _select_sample(fitted, variables, target, subset)
        if target == "overlap":
            _validate_single_treatment(sample, target)
            weights = sample.weights * sample.overlap.prod(axis=1)
            positive = np.flatnonzero(weights)
            sample, rows = replace(sample, weights=weights).select_rows(positive), rows[positive]
        design = read_design_matrix(covariates, fitted.model.row_count, rows)
        design.validate_levels(sample.clusters, rows, variables)
        scores = _select_finite_scores(fitted, sample, effect)
        return fit_regression(sample, scores, design.terms, design.names, level, has_intercept=True)

    def calibration_test(self, *, level: float = 0.95) -> Coefficients:
        """Test whether the out-of-bag effects are calibrated in their mean and their variation.

        The residual outcome is regressed on the residual treatment times the mean effect, and
        times each row's difference from it. Both coefficients are near 1 for a calibrated forest,
        and a significantly positive second one shows that the effect varies. This needs
        statsmodels, from the extra `stats`.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level.

        Returns
        -------
        Coefficients
            The two for each effect in turn, with one-sided p-values.
        """
        fitted = self.get_fitted_forest()
        level, scores = check_level(level), get_effect_scores(fitted)
        sample = scores.select_rows(find_summary_rows(scores))
        labels = fitted.effect_labels
        prefixes = [f"{name}: " for name in join_effect_labels(labels)] if labels else [""]
        names = [f"{p}{term} prediction" for p in prefixes for term in ("mean", "differential")]
        mean = np.broadcast_to(sample.compute_mean(sample.effects), sample.effects.shape)
        predictions = np.stack([mean, sample.effects - mean], axis=-1)
        terms = predictions * sample.regressors[:, None, :, None]
        width = terms[0, 0].size
        pairs = zip(sample.outcomes.T, itertools.batched(names, width, strict=True), strict=True)
        fits = [
            fit_regression(sample, y, terms[:, output].reshape(-1, width), output_names, level)
            for output, (y, output_names) in enumerate(pairs)
        ]
        return replace(
            fits[0],
            estimate=np.concatenate([fit.estimate for fit in fits]),
            std_error=np.concatenate([fit.std_error for fit in fits]),
            names=tuple(names),
            one_sided=True,
        )

    def rank_average_treatment_effect(
        self,
        priorities: Any,
        weighting: str = "autoc",
        *,
        q: Any = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0),
        subset: Any = None,
        effect: int | str | None = None,
        n_resamples: int = 200,
        level: float = 0.95,
        random_state: Any = 0,
    ) -> RankEffect:
        """Measure how well priorities rank the training rows by their effect (RATE).

        Parameters
        ----------
        priorities : array-like of shape (n_samples,) or (n_samples, n_rules)
            Higher for the training rows to treat first. They must not depend on these rows'
            outcomes: predict them with a forest that was fitted on other rows. This forest's own
            predictions, in sample or out of bag, and its `scores_` raise a ValueError.
        weighting : {"autoc", "qini"}, default="autoc"
            The area under the TOC curve, which suits effects that few rows have, or that area
            weighted by the fraction, which suits diffuse ones.
        q : array-like of float, default=(0.1, 0.2, ..., 1.0)
            The fractions at which to report the curve, in (0, 1].
        subset : array-like of bool or int, default=None
            The training rows to use, as a mask or as indices.
        effect : int or str, default=None
            Which of `effect_names_`, if there are several.
        n_resamples : int, default=200
            The half-samples of rows, or clusters, that give the standard errors.
        level : float, default=0.95
            The confidence level.
        random_state : int, NumPy random generator or None, default=0
            The seed of the half-samples.

        Returns
        -------
        RankEffect
        """
        fitted, variables = self.get_fitted_forest(), self._get_assigned_variables()
        seed = draw_seed(random_state)
        level = check_level(level)
        Choice("autoc", "qini").check("weighting", weighting)
        IntRange(2, 10**6).check("n_resamples", n_resamples)
        fractions = np.unique(check_probabilities(q))
        if fractions[0] == 0:
            raise ValueError("q must be in (0, 1], got 0.")
        sample, rows = _select_sample(fitted, variables, "all", subset)
        values = check_response(priorities, fitted.model.row_count, "priorities")
        scores = _select_finite_scores(fitted, sample, effect)
        names = get_response_names(priorities)
        validate_priorities(values, names, rows, get_effect_scores(fitted))
        return compute_rank_effect(
            sample, scores, values[rows], names, weighting, fractions, n_resamples, seed, level
        )

    def plot_overlap(self, ax: Any = None) -> Any:
        """Draw the propensities or, for doses, how much they vary among similar rows.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        effect_scores = get_effect_scores(self.get_fitted_forest())
        variable = self._get_assigned_variables()[0]
        return plot_overlap(effect_scores, variable.name, variable.labels, ax)

    def _get_assigned_variables(self) -> AssignedVariables:
        fitted = self.get_fitted_forest()
        scores = get_effect_scores(fitted)
        if scores.arms is not None:
            labels = fitted.attributes.get("arms_", ["control", "treated"])
            return [Arms("treatment", scores.arms, list(map(str, labels)))]
        labels = fitted.effect_labels[-1] if scores.regressors.shape[1] > 1 else Doses.labels
        return [Doses("treatment", self.nuisances_["treatment_hat"], scores.regressors, labels)]


def join_effect_labels(labels_by_axis: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Return a name for each entry of an estimate."""
    return tuple(", ".join(labels) or "effect" for labels in itertools.product(*labels_by_axis))


def get_effect_scores(fitted: FittedForest) -> EffectScores:
    """Return the scores, which a model from C or C++ lacks."""
    if fitted.effect_scores is None:
        # It is an AttributeError too, which `hasattr` requires of the properties.
        raise NotFittedError(
            f"This {fitted.estimator_name} has no doubly robust scores, since it was not fitted in "
            "Python. Refit it there."
        )
    return fitted.effect_scores


def _select_sample(
    fitted: FittedForest, variables: AssignedVariables, target: str, subset: Any
) -> tuple[EffectScores, np.ndarray]:
    """Return the selected rows and their indices, and warn of poor overlap among them."""
    Choice("all", "treated", "control", "overlap").check("target", target)
    scores, assigned_name = get_effect_scores(fitted), variables[0].name
    rows = find_summary_rows(scores, subset)
    if subset is not None:
        advice = "Choose subset by X only, and enlarge it if necessary."
        if assigned_name == "treatment":
            advice += " For the effect on one of two arms, use target='treated' or 'control'."
        validate_variation(variables, rows, "subset", advice)
    sample = scores.select_rows(rows)
    if target != "all" and assigned_name != "treatment":
        raise ValueError(f"With an instrument, target must be 'all', got {target!r}.")
    if target in ("treated", "control"):
        _validate_single_treatment(sample, target)
        if sample.arms is None:
            raise ValueError(f"target={target!r} needs a treatment with two values, got doses.")
    if target != "overlap":
        divisor_arms = {"all": slice(None), "treated": [0], "control": [1]}[target]
        warn_if_poor_overlap(sample, assigned_name, divisor_arms)
    return sample, rows


def _validate_single_treatment(sample: EffectScores, target: str) -> None:
    if (count := sample.regressors.shape[1]) > 1:
        raise ValueError(
            f"target={target!r} needs a single treatment, or two arms; got {count} contrasts."
        )


def _select_finite_scores(
    fitted: FittedForest, sample: EffectScores, effect: int | str | None
) -> np.ndarray:
    """Return the scores of one effect."""
    names = join_effect_labels(fitted.effect_labels)
    if isinstance(effect, str) and effect in names:
        effect = names.index(effect)
    elif effect is None and len(names) == 1:
        effect = 0
    if not is_integer(effect) or effect not in range(len(names)):
        raise ValueError(f"effect must be one of {names} or its index, got {effect!r}.")
    scores = sample.scores.reshape(len(sample.scores), -1)[:, cast(int, effect)]
    if count := np.count_nonzero(~np.isfinite(scores)):
        raise ValueError(
            f"{count:,} rows have no overlap at all, so their scores are not finite. Exclude them "
            "with subset=np.isfinite(forest.scores_)."
        )
    return scores
