"""Outcomes and treatments minus their conditional means, and the scores computed from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from weald import _core
from weald._data.limits import check_magnitude
from weald._data.training_data import TrainingData
from weald._data.validation import check_response, get_response_names
from weald._model.backend import Options
from weald._model.effect_scores import EffectScores, compute_effect_residuals
from weald._model.queries import select_rows
from weald._utils.warnings import warn
from weald.forests.causal.assignment import Assignment
from weald.forests.causal.leakage import select_probe_rows
from weald.forests.causal.nuisance import NuisanceFitter
from weald.forests.causal.subset import IndexHashes

# Propensities up to this are 0 plus a rounding error.
_ZERO_PROPENSITY = 1e-12


@dataclass(frozen=True)
class ResidualizedData:
    """Centred data, and the arguments for the fit of a forest on it."""

    #: The outcomes minus their conditional means: rows × outputs.
    outcomes: np.ndarray
    assignment: Assignment
    #: The inputs and the own options of the forest type.
    inputs: dict[str, np.ndarray]
    options: Options
    #: The labels along the output axis and the treatment axis of an estimate, if it has them.
    output_names: Sequence[str] | None = None
    treatment_names: Sequence[str] | None = None
    #: The value of `arms_`, if the forest has that attribute.
    arm_labels: np.ndarray | None = None
    #: With an instrument: the treatments' residuals, and the part that the instrument explains.
    instrumented: tuple[np.ndarray, np.ndarray] | None = None
    #: The training data, if the forest uses weights of its own.
    reweighted_data: TrainingData | None = None

    @property
    def treatments(self) -> np.ndarray:
        """The treatments minus their conditional means."""
        return self.instrumented[0] if self.instrumented else self.assignment.residuals

    @property
    def regressors(self) -> np.ndarray:
        """What the effects multiply in the conditional mean of `outcomes`."""
        return self.instrumented[1] if self.instrumented else self.assignment.residuals


def read_columns(
    fitter: NuisanceFitter, values: Any, name: str = "y", prefix: str = "y"
) -> tuple[np.ndarray, Sequence[str] | None]:
    """Return a vector, or a matrix and the names of its columns."""
    array = fitter.overwrite_dropped_rows(check_response(values, fitter.data.row_count, name))
    check_magnitude(array, name)
    if array.ndim == 1:
        return array, None
    return array, get_response_names(values) or make_default_names(prefix, array.shape[1])


def make_default_names(prefix: str, count: int) -> tuple[str, ...]:
    """Return names for unnamed columns."""
    return tuple(f"{prefix}{index}" for index in range(count))


def compute_effect_scores(
    residualized: ResidualizedData,
    fitter: NuisanceFitter,
    model: _core.Model,
    weights: np.ndarray,
    index_hashes: IndexHashes | None,
) -> EffectScores:
    """Compute each training row's out-of-bag effect and doubly robust score."""
    outcomes, assignment, data = residualized.outcomes, residualized.assignment, fitter.data
    kept_mask = data.kept_mask

    def predict_effects(query: _core.Query) -> np.ndarray:
        return _core.predict(model, query, False, fitter.context)[0]

    effects = predict_effects(data.make_query(out_of_bag=True)).reshape(*outcomes.shape, -1)
    residuals = compute_effect_residuals(outcomes, residualized.treatments, effects)
    debiasing, has_contrast = assignment.debiasing, None
    with np.errstate(invalid="ignore"):
        if fitter.strata is not None and assignment.arms is not None:
            # A stratum that lacks an arm has no correction term, so the others are upweighted.
            is_possible = assignment.overlap > _ZERO_PROPENSITY
            has_contrast = is_possible[:, 1:] & is_possible[:, :1]
            debiasing = debiasing * has_contrast / np.average(has_contrast, axis=0, weights=weights)
        scores = effects + residuals[:, :, None] * debiasing[:, None, :]
    scores[~kept_mask] = np.nan
    has_effect = np.isfinite(effects).all(axis=(1, 2))
    if not has_effect.any() and np.isnan(predict_effects(data.make_query())).all():
        raise ValueError(
            "No leaf has rows with different treatments, so no effect can be estimated from these "
            f"{data.kept_count:,} rows. Increase max_samples, or add data."
        )
    if missing_count := np.count_nonzero(kept_mask & ~has_effect):
        warn(
            f"{missing_count:,} of {data.kept_count:,} rows have no out-of-bag effect, and "
            "summaries exclude them: they were never out of bag, or their neighbours' treatments "
            "do not vary. Increase n_estimators or decrease max_samples, and see plot_overlap()."
        )
    weights = weights * has_effect
    return EffectScores(
        weights,
        data.clusters,
        outcomes,
        residualized.regressors,
        np.where(kept_mask[:, None], assignment.overlap, np.nan),
        assignment.arms,
        effects,
        scores,
        has_contrast,
        probe_effects=predict_effects(select_rows(data.make_query(), select_probe_rows(weights))),
        index_hashes=index_hashes,
    )
