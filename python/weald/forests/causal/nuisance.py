"""Nuisance estimates: the user's, or the out-of-bag predictions of auxiliary forests."""

import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from weald import _core
from weald._data.sources import as_array, as_frame, as_series
from weald._data.training_data import TrainingData
from weald._data.validation import check_response
from weald._model.backend import Options, TrainingBackend
from weald._utils.constraints import is_integer
from weald._utils.scaling import compute_spread_scale
from weald.forests.causal.strata import Strata, find_strata, mask_nested_levels
from weald.forests.honest import HonestForest

# Half of the rows or clusters are in bag, and an honest tree halves those again.
_MIN_UNITS = 4
_MAX_RESCALING = 10


def make_nuisance_options(forest: HonestForest, data: TrainingData, seed: int) -> Options:
    """Return options for a quarter of the trees of `forest`, with the default node sizes."""
    unit_count = data.unit_count
    if unit_count < _MIN_UNITS:
        unit_name = "sample(s)" if data.clusters is None else "cluster(s)"
        raise ValueError(
            f"There are only {unit_count} {unit_name} of positive weight. Effects need at least "
            f"{_MIN_UNITS}, and their standard errors several dozen: use more {unit_name}."
        )
    max_samples = forest.max_samples or 1.0
    limit = unit_count // 2 if is_integer(max_samples) else 0.5
    options = HonestForest(
        forest.n_estimators,
        max_features=forest.max_features,
        max_samples=max_samples if max_samples == "auto" or max_samples <= limit else 0.5,
        balance=forest.balance,
        ci_group_size=1,
        equalize_clusters=forest.equalize_clusters,
        random_state=seed,
    ).make_options(data)
    # Noise in the propensities biases an average effect, which matters most on a large table.
    min_tree_count = 100 if forest.n_estimators == "auto" else 50
    return options | {"trees": max(min_tree_count, options["trees"] // 4)}


@dataclass
class NuisanceFitter:
    """Collects estimates by their argument names in `fit`, and fits those that the user omitted."""

    backend: TrainingBackend
    data: TrainingData
    options: Options
    context: _core.Context
    user_estimates: dict[str, Any]
    estimates: dict[str, np.ndarray] = field(default_factory=dict)
    #: The fixed effects that the conditional means include; `select_strata` sets them.
    strata: Strata | None = None
    _has_user_assignment: bool = False

    @cached_property
    def _covariates(self) -> TrainingData:
        """The training data of the nuisance forests."""
        return mask_nested_levels(self.data)

    def select_strata(self, assigned: np.ndarray, name: str) -> None:
        """Choose the fixed effects from the treatment or instrument, before any mean is fitted."""
        self.strata = find_strata(self.data, assigned.reshape(len(assigned), -1), name)
        self._has_user_assignment = self.user_estimates.get(f"{name}_hat") is not None

    def overwrite_dropped_rows(self, values: np.ndarray) -> np.ndarray:
        """Copy a row of positive weight over those of zero weight, so that they affect nothing."""
        kept_mask = self.data.kept_mask
        values[~kept_mask] = values[kept_mask.argmax()]
        return values

    def read_user_estimate(self, name: str, shape: tuple[int, ...]) -> np.ndarray | None:
        """Validate and store the user's estimate, if any. One row's value is broadcast."""
        estimate = self.user_estimates.get(name)
        if estimate is None:
            return None
        if as_frame(estimate) is None and as_series(estimate) is None:
            estimate = as_array(estimate, name)
            if estimate.shape in ((), shape[1:]):
                estimate = np.broadcast_to(estimate, shape)
            if estimate.ndim > 2:
                estimate = estimate.reshape(len(estimate), -1)
        values = check_response(estimate, shape[0], name)
        if values.size != np.prod(shape):
            raise ValueError(f"{name} must have the shape {shape}, got {values.shape}.")
        return self.store_estimate(name, values.reshape(shape))

    def store_estimate(self, name: str, values: np.ndarray) -> np.ndarray:
        """Add an entry to `estimates`, and return it."""
        self.estimates[name] = self.overwrite_dropped_rows(values)
        return values

    def estimate_mean(
        self, name: str, values: np.ndarray, assigned: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the conditional mean of a vector, or of each column of a matrix.

        `assigned` is the residuals of the treatment or instrument that affects `values`.
        """
        if (means := self.read_user_estimate(name, values.shape)) is not None:
            return means
        scales = compute_spread_scale(values)
        if self.strata is None:
            means = self.predict_oob(self.fit_model(name, "regression", y=values / scales))
        else:
            columns = (values / scales).reshape(len(values), -1)
            means = self._fit_within_strata(name, columns, self.strata)
            residuals = columns - means
            if assigned is not None and self._has_user_assignment:
                # These residuals do not sum to 0 in a stratum, so its intercept must absorb
                # neither their effect nor the row's own noise.
                regressors = assigned / compute_spread_scale(assigned)
                residuals -= regressors @ self.strata.fit_slopes(regressors, residuals)
                means += self.strata.compute_leave_one_out_means(residuals)
            else:
                means += self.strata.compute_means(residuals)
        return self.store_estimate(name, means.reshape(values.shape) * scales)

    def compute_residuals(
        self, name: str, values: np.ndarray, assigned: np.ndarray | None = None
    ) -> np.ndarray:
        """Return `values` minus their conditional mean, as a matrix."""
        return (values - self.estimate_mean(name, values, assigned)).reshape(len(values), -1)

    def fit_stratified_propensities(
        self, name: str, indicators: np.ndarray, strata: Strata
    ) -> np.ndarray:
        """Return each arm's propensity, from a matrix of 0 and 1 with a column for each arm."""
        fitted = self._fit_within_strata(name, indicators[:, 1:], strata)
        fitted += np.average(indicators[:, 1:] - fitted, axis=0, weights=strata.weights)
        return strata.calibrate_propensities(np.c_[1 - fitted.sum(axis=1), fitted], indicators)

    def fit_model(
        self,
        name: str,
        forest_type: str,
        options: Options | None = None,
        data: TrainingData | None = None,
        **inputs: np.ndarray,
    ) -> _core.Model:
        """Fit a forest whose seed depends on `name`, and not on which others were fitted."""
        entropy = np.random.SeedSequence([self.options["seed"], zlib.crc32(name.encode())])
        seed = int(entropy.generate_state(1, np.uint64)[0]) >> 1
        options = self.options | {"seed": seed} | (options or {})
        data = data or self._covariates
        return self.backend.fit_model(forest_type, data, options, self.context, **inputs)

    def predict_oob(self, model: _core.Model) -> np.ndarray:
        """Return a nuisance forest's out-of-bag estimates, as a matrix."""
        return _core.predict(model, self.make_oob_query(), False, self.context)[0]

    def make_oob_query(self) -> _core.Query:
        """Return the out-of-bag query for the nuisance forests."""
        return self._covariates.make_query(out_of_bag=True)

    def _fit_within_strata(self, name: str, values: np.ndarray, strata: Strata) -> np.ndarray:
        """Return what X explains of each column beside an intercept per stratum, by backfitting."""
        fitted = np.zeros_like(values)
        pilot_trees = self.options["trees"] // 4
        for label, trees in ("pilot", pilot_trees), ("final", self.options["trees"] - pilot_trees):
            targets = values - strata.compute_means(values - fitted)
            model = self.fit_model(f"{name} {label}", "regression", {"trees": trees}, y=targets)
            fitted = np.nan_to_num(self.predict_oob(model))
            # The intercepts absorb part of the signal, which shrinks the forest's estimates.
            for column in range(values.shape[1]):
                slope = strata.fit_slopes(fitted[:, [column]], values[:, [column]]).item()
                fitted[:, column] *= np.clip(slope, 0, _MAX_RESCALING)
        return fitted
