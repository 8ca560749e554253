"""Breiman's out-of-bag permutation importance."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from weald import _core
from weald._model.capabilities import Capability, CapabilityError
from weald._model.estimator import ForestEstimator, get_fitted_forest
from weald._model.fitted_forest import FittedForest
from weald._model.oob import count_oob_trees, get_loss_weights
from weald._model.queries import select_trees
from weald._utils.batching import select_evenly
from weald._utils.constraints import BOOLEAN, Choice, draw_seed
from weald.importance._losses import LOSS_NAMES, Loss, list_losses, make_loss
from weald.importance._validation import validate_training_response
from weald.results.importance import Importance

_MAX_SCALE = 1e150


@dataclass(frozen=True, eq=False, repr=False)
class PermutationImportance(Importance):
    """An `Importance` whose values are mean increases in the trees' out-of-bag loss.

    Attributes
    ----------
    std_error : ndarray of shape (n_features,)
        Of the mean over trees. It decreases with the tree count, and excludes sampling variance.
    local : ndarray of shape (n_samples, n_features) or None
        With `local=True`, each row's mean increase over its out-of-bag trees; NaN if it has none.
    """

    local: np.ndarray | None = None

    @property
    def z_scores(self) -> np.ndarray:
        """The values over their standard errors, and 0 for a column that changes nothing."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(self.values == 0, 0, self.values / np.asarray(self.std_error))


def oob_permutation_importance(
    forest: ForestEstimator,
    X: Any,
    y: Any,
    *,
    loss: str = "auto",
    local: bool = False,
    conditional: bool = False,
    sample_weight: Any = None,
    random_state: Any = 0,
) -> PermutationImportance:
    """Measure how much each tree's out-of-bag loss increases when a column is shuffled.

    This is how much the trees rely on the column (Breiman 2001). It overrates correlated columns;
    `conditional` corrects most of that, and `sobol_mda` measures what would be lost without one.

    Parameters
    ----------
    forest : estimator
        A fitted forest that has out-of-bag rows.
    X : table of shape (n_samples, n_features)
        The training table.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The training response: the time for a survival forest, and the outcome for a forest of
        effects. The forest has stored the events and the treatments.
    loss : str, default="auto"
        "auto" is "brier_score" for classes, "crps" for a `QuantileForest`, "r_loss" for effects,
        "hazard_error" for survival, and otherwise "squared_error". Classifiers also take
        "misclassification", and forests with distributions "crps".
    local : bool, default=False
        Also return the increase for each row and column.
    conditional : bool, default=False
        Shuffle a column only among rows that the tree's splits on its associated columns do not
        separate (Strobl et al. 2008). These are up to 8 columns, found by tests on ranks and
        levels. A column without any keeps its value. It needs splits on single columns.
    sample_weight : array-like of shape (n_samples,), default=None
        Each row's weight in the loss. By default that of its fit in an honest forest, and equal
        in a classic one.
    random_state : int, NumPy random generator or None, default=0
        The seed of the shuffles.

    Returns
    -------
    PermutationImportance
        Increases in the loss. Squared error and the R-loss have the units of y squared.
    """
    BOOLEAN.check("local", local)
    BOOLEAN.check("conditional", conditional)
    Choice("auto", *LOSS_NAMES).check("loss", loss)
    fitted = get_fitted_forest(forest)
    if conditional:
        fitted.require_capability(Capability.COLUMN_SPLITS, "Conditional permutation importance")
    fitted = fitted.get_primary_forest()
    fitted.require_capability(Capability.OUT_OF_BAG, "oob_permutation_importance")
    validate_training_response(fitted, y)
    seed = draw_seed(random_state)
    return compute_permutation_importance(fitted, X, sample_weight, seed, local, loss, conditional)


def compute_permutation_importance(
    fitted: FittedForest,
    X: Any,
    sample_weight: Any,
    seed: int,
    local: bool = False,
    loss_name: str = "auto",
    conditional: bool = False,
) -> PermutationImportance:
    """Return the importance by one of `LOSS_NAMES`, in the units of y."""
    names = list_losses(fitted)
    loss_name = names[0] if loss_name == "auto" else loss_name
    if loss_name not in names:
        raise CapabilityError(
            f"loss={loss_name!r} is not available for this {fitted.estimator_name}: it takes "
            f"{' or '.join(map(repr, names))}."
        )
    query = fitted.make_oob_query(X, warn_if_in_bag=local or fitted.has_unequal_weights)
    loss = make_loss(fitted, loss_name)
    result = permute_columns(
        fitted, query, loss, seed, sample_weight, local, conditional=conditional
    )
    unit = loss.unit
    if loss.degree == 2 and result.values.any() and not 1 / _MAX_SCALE <= unit <= _MAX_SCALE:
        raise ValueError(
            "Permutation importance is in the units of y squared, so the scale of y must be in "
            f"[{1 / _MAX_SCALE:g}, {_MAX_SCALE:g}], got {unit:g}. "
            "Rescale y, or use sobol_mda or describe(X), which have no units."
        )

    def convert_units(values: Any) -> np.ndarray:
        return values * unit * unit if loss.degree == 2 else values * unit

    return replace(
        result,
        values=convert_units(result.values),
        measure=f"{'conditional ' if conditional else ''}rise in {LOSS_NAMES[loss_name]}",
        std_error=convert_units(result.std_error),
        local=convert_units(result.local) if local else None,
    )


def permute_columns(
    fitted: FittedForest,
    oob_query: _core.Query,
    loss: Loss,
    seed: int,
    sample_weight: Any = None,
    local: bool = False,
    *,
    conditional: bool = False,
    max_trees: int = _core.MAX_TREES,
    max_rows: int = _core.MAX_ROWS,
) -> PermutationImportance:
    """Return the increases in `loss`, from up to `max_trees` of each stage on `max_rows` each."""
    model = fitted.model
    if sample_weight is None and fitted.effect_scores and fitted.effect_scores.weights.any():
        sample_weight = fitted.effect_scores.weights
    row_weights = get_loss_weights(model, sample_weight)
    stage_size = model.tree_count // len(loss.stages)
    values, variances = np.zeros((2, model.column_count))
    local_values = np.zeros((model.row_count if local else 0, model.column_count))
    for stage, tree_loss in enumerate(loss.stages):
        trees = stage * stage_size + select_evenly(stage_size, max_trees)
        weights = row_weights
        if fitted.has_unequal_weights:
            # A row of large weight is out of bag in fewer trees, which would lower its influence.
            weights = weights / np.maximum(count_oob_trees(model, trees.tolist()), 1)
        query = select_trees(oob_query, trees)
        result = _core.compute_permutation_importance(
            model, query, tree_loss, weights, seed, local, max_rows, conditional, fitted.context
        )
        values += result["mean"]
        variances += np.maximum(result["mean_square"] - result["mean"] ** 2, 0) / result["trees"]
        local_values += result["local"]
    if (trend := loss.trend) is not None:
        # The expected increase when a row's term is replaced by that of a random row.
        terms = _residualize_terms(trend.terms, row_weights) if conditional else trend.terms
        increases = terms * (terms + 2 * trend.residuals)
        increases += np.average(terms**2, axis=0, weights=row_weights)
        values[trend.columns] += np.average(increases, axis=0, weights=row_weights)
        local_values[:, trend.columns] += increases[: len(local_values)]
    return PermutationImportance(
        values,
        fitted.schema.feature_names,
        "permutation importance",
        np.sqrt(variances),
        local_values if local else None,
    )


def _residualize_terms(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the part of each centred column that a regression on the others leaves."""
    products = (terms.T * weights) @ terms / weights.sum()
    variances = np.diag(products)
    precision = np.linalg.inv(products + np.diag(np.where(variances > 0, 1e-8 * variances, 1)))
    return terms @ (precision / np.diag(precision))
