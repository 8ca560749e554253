"""The out-of-bag losses that a forest can name in `tuning_loss`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from weald import _core
from weald._data.limits import check_magnitude
from weald._model.capabilities import Capability
from weald._model.curves import predict_curves
from weald._model.effect_scores import compute_effect_residuals
from weald._model.fitted_forest import FittedForest
from weald._model.oob import count_oob_trees
from weald._model.queries import select_trees
from weald._utils.scaling import compute_std

_SURVIVAL_TIME_COUNT = 20
_MAX_DIRECTIONS = 24


@dataclass(frozen=True)
class Loss:
    """A score of out-of-bag predictions. Lower is better."""

    name: str
    #: Takes a forest, an out-of-bag query and the targets of its rows.
    compute_row_losses: Callable[[FittedForest, _core.Query, np.ndarray], np.ndarray]
    #: Whether the Monte Carlo noise of b trees adds a multiple of 1 / b to the loss.
    is_quadratic: bool = True

    def extrapolate_losses(
        self, pilot: FittedForest, query: _core.Query, tree_count: int
    ) -> np.ndarray:
        """Estimate from a pilot each row's loss with `tree_count` trees.

        Monte Carlo noise would penalize small leaves and large samples. Each half of the trees has
        more of it than the whole forest, which measures it.
        """
        model, rows = pilot.model, query.training_rows
        targets = model.targets[rows]
        losses = self.compute_row_losses(pilot, query, targets)
        # Half of the trees of a model that cannot be merged, as of a boosted one, is no estimate.
        if not self.is_quadratic or Capability.MERGING not in pilot.capabilities:
            return losses
        halves = np.array_split(np.arange(model.tree_count), 2)
        queries = (select_trees(query, half) for half in halves)
        half_losses = sum(self.compute_row_losses(pilot, part, targets) for part in queries) / 2
        counts = [count_oob_trees(model, half.tolist())[rows] for half in halves]
        oob_count = counts[0] + counts[1]
        with np.errstate(divide="ignore", invalid="ignore"):
            noise = (half_losses - losses) / (0.5 / counts[0] + 0.5 / counts[1] - 1 / oob_count)
            # With large samples, many rows are never out of bag in one half. They have noise too.
            is_measured = np.isfinite(noise)
            noise[~is_measured] = noise[is_measured].mean() if is_measured.any() else 0
            return losses - noise * (1 / oob_count - 1 / tree_count)


def make_loss(name: str, model: _core.Model, rows: np.ndarray, joint: bool) -> Loss:
    """Return the loss with this `tuning_loss` name, scaled by the targets of the scored `rows`."""
    targets = model.targets[rows]
    if name in ("crps", "squared_error", "local_squared_error"):
        check_magnitude(targets, "y")
    match name:
        case "crps":
            return make_distribution_score(model.targets, compute_std(targets), joint)
        case "squared_error":
            return _make_squared_error(_compute_max_std(targets), is_quadratic=True)
        case "local_squared_error":
            return _make_squared_error(compute_std(targets)[0], is_quadratic=False)
        case "brier_score":
            return Loss("Brier score", _compute_brier_scores)
        case "r_loss":
            return _make_r_loss(targets, model.parameters["treatment_count"])
        case "ratio_loss":
            return _make_ratio_loss(compute_std(targets))
        case "arm_crps":
            return _make_arm_crps(compute_std(targets)[:-1])
        case "survival_brier_score":
            return _make_survival_brier_score(targets)
    raise ValueError(f"tuning_loss must name a loss of weald.tuning, got {name!r}.")


def _compute_max_std(matrix: np.ndarray) -> float:
    is_varying = (matrix != matrix[0]).any(axis=0)
    return compute_std(matrix[:, is_varying] if is_varying.any() else matrix).max()


def make_distribution_score(points: np.ndarray, scales: np.ndarray, joint: bool) -> Loss:
    """Score the forest weights on `points`, which are the training responses or their residuals."""
    name = "CRPS"
    if joint and len(scales) > 1:
        # The energy score is the mean CRPS over all directions. That takes a sort of a row's
        # points for each direction, where their pairwise distances would take quadratic time.
        directions = _draw_directions(len(scales))
        name, points, scales = "energy score", points / scales @ directions, np.ones(1)

    # The first model's index holds the sorted points for all later ones.
    first_indices: list[_core.ResponseIndex] = []

    def compute_crps(fitted: FittedForest, query: _core.Query, _: np.ndarray) -> np.ndarray:
        observed = points[query.training_rows]
        if not first_indices:
            first_indices.append(_core.ResponseIndex(fitted.model, points))
        index = first_indices[0].reweight(fitted.model)
        scores = _core.compute_crps(fitted.model, query, index, observed, fitted.context)
        return (scores / scales).mean(axis=1)

    return Loss(name, compute_crps)


def _draw_directions(output_count: int) -> np.ndarray:
    """Return columns along which a vector's mean absolute projection is about its length."""
    count = min(3 * output_count, _MAX_DIRECTIONS)
    rng = np.random.default_rng(0)
    # Orthogonal directions cover the sphere more evenly than independent ones.
    shape = -(-count // output_count), output_count, min(count, output_count)
    directions = np.hstack(list(np.linalg.qr(rng.normal(size=shape)).Q))
    return directions * np.sqrt(np.pi) * scipy.special.poch(output_count / 2, 0.5)


def _make_arm_crps(scales: np.ndarray) -> Loss:
    def compute_losses(fitted: FittedForest, query: _core.Query, targets: np.ndarray) -> np.ndarray:
        y, context = targets[:, :-1], fitted.context
        arms = (_core.arm_distribution(fitted.model, arm, context) for arm in (False, True))
        control, treated = (_core.compute_crps(arm, query, None, y, context) for arm in arms)
        return (np.where(targets[:, -1:], treated, control) / scales).mean(axis=1)

    return Loss("CRPS in the row's arm", compute_losses, is_quadratic=False)


def _make_squared_error(scale: float, is_quadratic: bool) -> Loss:
    def compute_losses(fitted: FittedForest, query: _core.Query, targets: np.ndarray) -> np.ndarray:
        means = fitted.predict_matrix(query)
        return (((means - targets[:, : means.shape[1]]) / scale) ** 2).mean(axis=1)

    return Loss("squared error", compute_losses, is_quadratic)


def _compute_brier_scores(
    fitted: FittedForest, query: _core.Query, codes: np.ndarray
) -> np.ndarray:
    errors = fitted.predict_matrix(query)
    errors[np.arange(len(codes))[:, None], codes.astype(np.intp)] -= 1
    return (errors**2).sum(axis=1) / codes.shape[1]


def _make_r_loss(scored_targets: np.ndarray, treatment_count: int) -> Loss:
    """Return the R-loss of targets that are centred outcomes, then centred treatments."""
    scale = _compute_max_std(scored_targets[:, :-treatment_count])

    def compute_losses(fitted: FittedForest, query: _core.Query, targets: np.ndarray) -> np.ndarray:
        y, treatments = np.split(targets, [-treatment_count], axis=1)
        effects = fitted.predict_matrix(query).reshape(len(y), -1, treatment_count)
        return ((compute_effect_residuals(y, treatments, effects) / scale) ** 2).mean(axis=1)

    return Loss("R-loss", compute_losses, is_quadratic=False)


def _make_ratio_loss(scales: np.ndarray) -> Loss:
    """Return the R-loss, up to a constant, from the numerator and denominator of the effect."""

    def compute_losses(fitted: FittedForest, query: _core.Query, targets: np.ndarray) -> np.ndarray:
        numerator, denominator = (targets / scales).T
        effect = fitted.predict_matrix(query)[:, 0] / scales[0] * scales[1]
        return effect * (denominator * effect - 2 * numerator)

    return Loss("R-loss less a constant", compute_losses, is_quadratic=False)


def _make_survival_brier_score(scored_targets: np.ndarray) -> Loss:
    """Return the Brier score on a grid of times, with inverse probability of censoring weights."""
    time, event = scored_targets.T
    # Beyond the 0.9 quantile, the weights are too variable.
    grid = np.quantile(time, np.linspace(0, 0.9, _SURVIVAL_TIME_COUNT + 1)[1:])
    times, columns = np.unique(grid, return_inverse=True)
    censoring = scipy.stats.ecdf(scipy.stats.CensoredData.right_censored(time, event != 0)).sf
    survives = time[:, None] > grid
    left_limits = censoring.evaluate(np.nextafter(time, -np.inf))[:, None]
    probabilities = np.where(survives, censoring.evaluate(grid), left_limits)
    is_observed = survives | (event[:, None] != 0)
    weights = np.divide(1, probabilities, np.zeros_like(probabilities), where=is_observed)

    def compute_losses(fitted: FittedForest, query: _core.Query, _: np.ndarray) -> np.ndarray:
        curves = predict_curves(fitted, query, times).take(columns, axis=1)
        return (weights * (curves - survives) ** 2).mean(axis=1)

    return Loss("integrated Brier score", compute_losses)
