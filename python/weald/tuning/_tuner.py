"""One tuning run: the search for the settings, and the final fit."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from weald import _core
from weald._data.training_data import TrainingData
from weald._data.validation import check_response
from weald._model.backend import TrainingBackend
from weald._model.capabilities import CapabilityError
from weald._model.fitted_forest import FittedForest
from weald._model.oob_sample import draw_weighted_oob_sample
from weald._utils.constraints import draw_seed
from weald._utils.formatting import format_number
from weald._utils.parameters import check_parameters, set_existing_parameters
from weald._utils.runtime import make_context
from weald._utils.scaling import compute_std
from weald.forests.base import BaseForest
from weald.forests.classic.base import NO_OOB_PARAMETERS
from weald.forests.composite.residual import ResidualForest
from weald.forests.generalized.distributional import DistributionalForest
from weald.forests.honest import HonestForest
from weald.tuning._centering import CenteringBackend, compute_residuals
from weald.tuning._grids import ParameterGrid, has_fine_trees, make_grids, select_group_size
from weald.tuning._losses import Loss, make_distribution_score, make_loss
from weald.tuning._report import TuningReport
from weald.tuning._search import HyperparameterSearch, Settings

_MAX_SCORED_ROWS = 3000
_PILOT_TREES = 32
#: For the losses from which the Monte Carlo noise cannot be subtracted.
_LARGE_PILOT_TREES = 128
#: The settings of every pilot, as far as its class has these parameters.
_PILOT_SETTINGS = NO_OOB_PARAMETERS | {"ci_group_size": 1, "centering": False, "verbose": 0}
_OBLIQUE_VERDICT = (
    "Oblique splits would lower the loss from {} to {}. Pass oblique=True to select them, if you "
    "need no SHAP values, Sobol-MDA, rules or export."
)


class TuningResult(NamedTuple):
    """The fitted state of a `TunedForest`. The field names are part of format 2."""

    forest: BaseForest
    best_params: Settings
    report: TuningReport


class Tuner:
    """Fits the pilots and the final forest on one shared table."""

    def __init__(
        self,
        backend: TrainingBackend,
        forest: BaseForest,
        data: TrainingData,
        y: Any,
        arguments: dict[str, Any],
        joint: bool,
        allow_centering: bool,
    ) -> None:
        if (loss_name := forest.tuning_loss) is None:
            hint = " Instead, tune a DistributionalForest."
            raise CapabilityError(
                f"{type(forest).__name__} cannot be tuned: no out-of-bag loss ranks its settings."
                + (hint if isinstance(forest, ResidualForest) else "")
            )
        check_parameters(forest)
        self.seed = draw_seed(forest.random_state)
        self.forest = clone(forest).set_params(random_state=self.seed)
        if not allow_centering:
            set_existing_parameters(self.forest, {"centering": False})
        self.backend, self.data, self.y, self.arguments = backend, data, y, arguments
        # This is the first fit, so invalid arguments raise the forest's own errors.
        self.probe = self._fit_pilot({"n_estimators": 2}, 0, y)
        self.search_y = y
        if loss_name in ("crps", "arm_crps"):
            # One outlier would dominate the CRPS of every row that gives it weight.
            self.search_y = _shrink_outliers(y, data)
            self.probe = self._fit_pilot({"n_estimators": 2}, 0, self.search_y)
        self.rows, self.query, self.weights = draw_weighted_oob_sample(
            data, self.probe.compute_row_weights(data), _MAX_SCORED_ROWS
        )
        model = self.probe.get_fitted_forest().model
        self.loss = make_loss(loss_name, model, self.rows, joint)
        self.ignores_dependence = self.loss.name == "CRPS" and model.targets.shape[1] > 1
        self.centered_loss: Loss | None = None
        if isinstance(self.forest, DistributionalForest) and self.forest.centering:
            self._fit_location(joint)
        # Once, with the forest's own settings: those that suit an effect may underfit these.
        self.arguments = arguments | self.forest.estimate_nuisances(backend, data, y, **arguments)

    def tune_forest(
        self, names: Sequence[str] | None, keep_intervals: bool, oblique: bool | str
    ) -> TuningResult:
        """Select the parameters in `names`, and fit the forest with them."""
        can_center = self.centered_loss is not None
        grids = make_grids(self.forest, self.data, names, keep_intervals, can_center, bool(oblique))
        best, report = self._search_settings(
            grids, oblique != "report" or "projections" in (names or ())
        )
        forest = clone(self.forest).set_params(**best)
        if isinstance(self.forest, HonestForest):
            forest.set_params(ci_group_size=select_group_size(self.forest, forest, self.data))
        forest.fit_with_backend(self.backend, self.data, self.y, **self.arguments)
        return TuningResult(forest, best, report)

    def _fit_location(self, joint: bool) -> None:
        """Fit the location on which the final forest is centred, and score pilots by it."""
        data, probe = self.data, self.probe.get_fitted_forest()
        y = check_response(self.y, data.row_count).reshape(data.row_count, -1)
        context = make_context(self.forest.n_jobs, self.forest.verbose)
        options = self.forest.make_options(data)
        location = _core.fit_location(data.get_training_set(context), y, options, context)
        self.backend = CenteringBackend(self.backend, location)
        if location is not None:
            shrunk_y = probe.model.targets
            residuals = compute_residuals(location, y, shrunk_y, data.kept_mask)
            scales = compute_std(shrunk_y[self.rows])
            self.centered_loss = make_distribution_score(residuals, scales, joint)

    def _search_settings(
        self, grids: Mapping[str, ParameterGrid], selects_projections: bool
    ) -> tuple[Settings, TuningReport]:
        """Return the best settings, and a record of each trial."""
        pilot_trees = _PILOT_TREES if self.loss.is_quadratic else _LARGE_PILOT_TREES
        tree_count = self.forest.make_options(self.data)["trees"]

        # Consecutive trials that differ only in `centering` share their trees.
        @lru_cache(maxsize=1)
        def fit_trees(replicate: int, **settings: Any) -> FittedForest:
            settings["n_estimators"] = pilot_trees
            return self._fit_pilot(settings, replicate, self.search_y).get_fitted_forest()

        def evaluate_settings(settings: Settings, replicate: int) -> np.ndarray:
            is_centered = settings.pop("centering", True)
            loss = self.centered_loss if self.centered_loss and is_centered else self.loss
            pilot = fit_trees(replicate, **settings)
            return loss.extrapolate_losses(pilot, self.query, tree_count)

        search = HyperparameterSearch(grids, evaluate_settings, self.weights)
        if self.ignores_dependence:
            # The loss would accept trees too coarse to follow a correlation.
            search.is_allowed = partial(has_fine_trees, self.forest, self.data)
        best, verdict = search.find_best_point(), ""
        if (oblique := search.find_better_optional_point(best)) and selects_projections:
            best = oblique
        elif oblique:
            oblique_loss, best_loss = search.compute_losses([oblique, best])
            verdict = _OBLIQUE_VERDICT.format(*map(format_number, (best_loss, oblique_loss)))
        counts = {point: len(losses) for point, losses in search.replicates.items()}
        points = sorted(search.sort_by_loss(counts), key=lambda p: (p != best, -counts[p]))
        losses = search.compute_losses(points)
        if not np.isfinite(losses).any():
            raise ValueError(
                "No row has an out-of-bag prediction to tune by. With "
                f"n_samples={self.data.kept_count}, add rows or clusters, or lower max_samples."
            )
        trials = [
            search.get_settings(point) | {"trees": pilot_trees * counts[point], "loss": float(loss)}
            for point, loss in zip(points, losses, strict=True)
        ]
        return search.get_settings(best), TuningReport(self.loss.name, trials, verdict=verdict)

    def _fit_pilot(self, settings: Settings, replicate: int, y: Any) -> BaseForest:
        """Fit a small forest. One seed for each replicate reduces the variance of comparisons."""
        pilot, seed = copy.copy(self.forest), self.seed ^ (replicate + 2)
        set_existing_parameters(pilot, _PILOT_SETTINGS | settings | {"random_state": seed})
        with warnings.catch_warnings():
            # The final fit emits the warnings that do not come from a pilot's small size.
            warnings.simplefilter("ignore")
            return pilot.fit_with_backend(self.backend, self.data, y, **self.arguments)


def _shrink_outliers(y: Any, data: TrainingData) -> np.ndarray:
    response = check_response(y, data.row_count)
    return _core.shrink_outliers(response, response[data.kept_mask]).reshape(response.shape)
