"""How much of the response's conditional distribution is lost without each column."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy
from scipy import sparse

from weald import _core
from weald._data.table import Columns, count_rows
from weald._data.training_data import TrainingData
from weald._model.backend import LOCAL_BACKEND
from weald._model.capabilities import Capability
from weald._model.codec import register_record
from weald._model.estimator import ForestEstimator, get_fitted_forest
from weald._model.fitted_forest import FittedForest
from weald._model.queries import select_rows, select_trees
from weald._utils.constraints import NONE, Choice, IntRange, draw_seed
from weald._utils.kernel import Kernel
from weald._utils.warnings import warn
from weald.importance._projection import Projection
from weald.importance._validation import validate_equal_responses
from weald.results.importance import Importance
from weald.results.responses import Responses

__all__ = ["MMDImportance", "mmd_importance"]

# With `max_trees="auto"`, small tables get more trees, because there they cost little.
_MIN_TREES = 200
_TREES_TIMES_ROWS = 1_000_000
_SIGNIFICANCE_LEVEL = 0.01
_TOO_FEW_TREES = "The forest has too few trees for mmd_importance: got {}. Use n_estimators >= 100."
_NO_SIGNAL = "Nothing to explain: the forest finds no dependence of y on X beyond noise."


@register_record
@dataclass(frozen=True, eq=False, repr=False)
class MMDImportance(Importance):
    """An `Importance` that also reports how much variation the forest explains.

    Attributes
    ----------
    explained : float
        The variance of the forest's distributions, as a fraction of the response's kernel variance.
        The values are fractions of this.
    has_signal : bool
        Whether out-of-bag distributions predict the response better than chance. If not, all
        values are 0.
    """

    explained: float = np.nan
    has_signal: bool = True

    def _format_note(self) -> str:
        return "" if self.has_signal else _NO_SIGNAL


def mmd_importance(
    forest: ForestEstimator,
    X: Any,
    y: Any,
    *,
    method: str = "auto",
    X_test: Any = None,
    groups: Any = None,
    bandwidth: float | None = None,
    max_rows: int | None = 2000,
    max_trees: int | str | None = "auto",
    random_state: Any = 0,
    **fit_params: Any,
) -> MMDImportance:
    """Measure how far the predicted distributions move when a column is left out.

    The measure is the mean squared maximum mean discrepancy (MMD) between the distributions with
    and without the column, as a fraction of their variance between rows (Bénard, Näf and Josse
    2024). It detects effects on spread, shape and dependence as well as on the mean, and is 0
    for a redundant column. Values need not sum to 1.

    Parameters
    ----------
    forest : fitted forest
        One that has `predict_distribution`.
    X : table of shape (n_samples, n_features)
        The training table.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The training response.
    method : {"auto", "projected", "refit"}, default="auto"
        Ignore the column's splits in the fitted trees, or fit a new forest without each column.
        'auto' refits only a forest that splits on linear combinations of columns.
    X_test : table of shape (n_rows, n_features), default=None
        New rows to average over. None takes the training rows, out of bag.
    groups : list or dict, default=None
        Columns to leave out together, by name or index: a list of lists, or a dict of them by
        the group's name. None takes each column alone.
    bandwidth : float, default=None
        The Gaussian kernel's length scale, in standard deviations of the response without its
        outliers. None takes the median distance.
    max_rows : int or None, default=2000
        Average over a random sample of this many rows. None takes all.
    max_trees : int, "auto" or None, default="auto"
        The trees to use, and to grow in each refit. Fewer add noise but no bias. 'auto' is a
        million over the training rows, and at least 200. None is as many as the forest has.
    random_state : int, NumPy random generator or None, default=0
        The seed for the sample of rows and for the refits.
    **fit_params
        The `sample_weight` and `clusters` of `fit`. By default, those that the forest stores.

    Returns
    -------
    MMDImportance
        If there is nothing to explain, its values are 0, and a warning says so.

    Examples
    --------
    >>> data = weald.datasets.make_mean_scale_shift(2000)
    >>> forest = weald.DistributionalForest(200, random_state=0).fit(data.X, data.y)
    >>> weald.mmd_importance(forest, data.X, data.y).values.argsort()[-2:]
    array([0, 1])
    """
    Choice("auto", "projected", "refit").check("method", method)
    (IntRange(2) | NONE).check("max_rows", max_rows)
    (IntRange(2) | Choice("auto") | NONE).check("max_trees", max_trees)
    rng = np.random.default_rng(draw_seed(random_state))
    fitted = get_fitted_forest(forest)
    fitted.require_capability(Capability.DISTRIBUTION, "mmd_importance")
    fitted = fitted.get_primary_forest()
    if method == "projected":
        fitted.require_capability(Capability.COLUMN_SPLITS, "method='projected'")
    is_projected = method != "refit" and Capability.COLUMN_SPLITS in fitted.capabilities
    projection = Projection.from_arguments(fitted, X, X_test, groups)
    data = _restore_training_data(fitted, projection.training.columns, fit_params)
    weights = data.relative_weights
    responses = Responses.from_model(fitted.model, fitted.has_1d_response)
    validate_equal_responses(
        responses.check_points(y, data.row_count, "y"),
        responses.matrix,
        weights > 0,
        " If fit had a sample_weight with zeros, pass it here too.",
    )
    kernel = Kernel.fit([responses.matrix[weights > 0]], bandwidth)
    features = kernel.compute_features(responses.matrix)
    features -= np.average(features, 0, weights)

    halves = _split_trees(fitted.model, max_trees)
    query_weights = weights if X_test is None else np.ones(len(projection.query))
    rows = _sample_rows(query_weights, max_rows, rng)
    sampled = replace(projection, query=select_rows(projection.query, rows))
    distances = _DistanceEstimator.from_halves(sampled, halves, features, query_weights[rows])
    variation = distances.compute_variation()
    has_signal = variation > 0 and _has_signal(projection, data, features, halves, rng)
    if not has_signal:
        warn(_NO_SIGNAL)
        values = np.zeros(len(projection.groups))
    elif is_projected:
        values = distances.compare_projections() / variation
    else:
        tree_count, seed = sum(map(len, halves)), draw_seed(rng)
        models = _iter_refits(forest, data, responses.values, projection.groups, tree_count, seed)
        values = np.array([distances.compare_model(model) for model in models]) / variation
    variance = np.average((features**2).sum(axis=1), weights=weights)
    explained = float(variation / variance) if variation > 0 else 0.0
    return MMDImportance(
        values.clip(min=0), projection.names, "MMD importance", None, explained, bool(has_signal)
    )


@dataclass(frozen=True, eq=False)
class _DistanceEstimator:
    """Squared distances between embeddings, as products of estimates from two halves of the trees.

    The halves' tree noise is independent, so it has mean 0 in a product. In a square it would add
    a positive bias to every column's importance.
    """

    halves: list[Projection]
    features: np.ndarray
    #: Each half's embeddings of the rows.
    means: np.ndarray
    #: The row weights, which sum to 1.
    weights: np.ndarray

    @classmethod
    def from_halves(
        cls, full: Projection, trees: list[np.ndarray], features: np.ndarray, weights: np.ndarray
    ) -> _DistanceEstimator:
        halves = [replace(full, query=select_trees(full.query, indices)) for indices in trees]
        means = np.array([half.predict_means(features) for half in halves])
        weights = np.where(np.isnan(means[..., 0]).any(axis=0), 0, weights)
        if not weights.any():
            raise ValueError(_TOO_FEW_TREES.format(sum(map(len, trees))))
        return cls(halves, features, means, weights / weights.sum())

    def compute_variation(self) -> float:
        """Return the mean squared distance of the rows' embeddings from their mean."""
        centres = self.weights @ np.nan_to_num(self.means)
        return float(_compute_inner_products(*(self.means - centres[:, None])) @ self.weights)

    def compare_projections(self) -> np.ndarray:
        """Return, for each group, the mean squared distance to the projected embeddings."""
        sums = np.zeros(len(self.halves[0].groups))
        blocks = zip(*(half.iter_blocks(self.features) for half in self.halves), strict=True)
        for (groups, rows, first), (_, _, second) in blocks:
            first -= self.means[0, rows]
            second -= self.means[1, rows]
            sums[groups] += _compute_inner_products(first, second) @ self.weights[rows]
        return sums

    def compare_model(self, model: _core.Model) -> float:
        """Return the mean squared distance to the embeddings of another model."""
        halves = (
            replace(half, model=model, query=select_trees(half.query, trees))
            for half, trees in zip(self.halves, _split_trees(model, None), strict=True)
        )
        means = [half.predict_means(self.features) for half in halves]
        return float(_compute_inner_products(*(means - self.means)) @ self.weights)


def _compute_inner_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.einsum("...k,...k->...", first, second))


def _restore_training_data(
    fitted: FittedForest, columns: Columns, fit_params: dict[str, Any]
) -> TrainingData:
    """Return the training table with the weights and clusters of `fit_params`, or of the model."""
    if unknown := fit_params.keys() - {"sample_weight", "clusters"}:
        raise TypeError(f"mmd_importance got an unexpected keyword argument {min(unknown)!r}.")
    model, kept_mask = fitted.model, fitted.model.kept_mask
    weights, clusters = fit_params.get("sample_weight"), fit_params.get("clusters")
    if weights is None and len(model.row_weights):
        weights = model.row_weights
    elif weights is None and not kept_mask.all():
        weights = kept_mask
    has_clusters = model.unit_count < kept_mask.sum() or fitted.parameters.get("equalize_clusters")
    if clusters is None and has_clusters:
        clusters = model.row_units if len(model.row_units) else np.arange(model.row_count)
    return TrainingData.read(TrainingData(fitted.schema, columns), weights, clusters)


def _split_trees(model: _core.Model, max_trees: Any) -> list[np.ndarray]:
    """Return two sets of evenly spaced tree indices, from the two halves of the forest."""
    if model.tree_count < 2:
        raise ValueError(_TOO_FEW_TREES.format(model.tree_count))
    if max_trees == "auto":
        max_trees = max(_MIN_TREES, _TREES_TIMES_ROWS // model.row_count)
    count = min(max_trees or model.tree_count, model.tree_count)
    return np.array_split(np.arange(count) * model.tree_count // count, 2)


def _sample_rows(weights: np.ndarray, limit: int | None, rng: np.random.Generator) -> np.ndarray:
    rows = np.flatnonzero(weights)
    return rows if limit is None or len(rows) <= limit else np.sort(rng.choice(rows, limit, False))


def _has_signal(
    projection: Projection,
    data: TrainingData,
    features: np.ndarray,
    halves: list[np.ndarray],
    rng: np.random.Generator,
) -> bool:
    """Test whether the out-of-bag embeddings covary with the rows' kernel features."""
    # A subsample of the rows and trees detects most signals. Only a weak one needs them all.
    weights = data.relative_weights
    for rows, trees, level in (
        (_sample_rows(weights, 1000, rng), np.concatenate(halves), _SIGNIFICANCE_LEVEL / 10),
        (np.flatnonzero(weights), np.arange(projection.model.tree_count), _SIGNIFICANCE_LEVEL),
    ):
        query = select_trees(select_rows(projection.training, rows), trees)
        means = replace(projection, query=query).predict_means(features)
        has_prediction = ~np.isnan(means[:, 0])
        if not has_prediction.any():
            return True  # The test needs out-of-bag rows.
        rows, means = rows[has_prediction], means[has_prediction]
        row_weights = weights[rows]
        means -= np.average(means, 0, row_weights)
        terms = row_weights * np.einsum("ij,ij->i", means, features[rows])
        clusters = rows if data.clusters is None else data.clusters[rows]
        residuals = np.bincount(clusters, terms - row_weights * terms.sum() / row_weights.sum())
        # Two rows that share leaves are each in the other's term, which doubles the variance.
        if terms.sum() > -scipy.special.ndtri(level) * np.sqrt(2 * residuals @ residuals):
            return True
    return False


def _iter_refits(
    forest: ForestEstimator,
    data: TrainingData,
    y: np.ndarray,
    groups: list[list[int]],
    tree_count: int,
    seed: int,
) -> Iterator[_core.Model]:
    """Yield for each group the model of a refit without its columns. Only the trees are needed."""
    estimator = forest.clone_as_fitted(
        n_estimators=tree_count,
        random_state=seed,
        ci_group_size=1,
        oob_score=False,
        warm_start=False,
        early_stopping=False,
        centering=False,
        importance="impurity",
    )
    for group in groups:
        reduced = replace(data, columns=_zero_columns(data.columns, group))
        estimator.fit_with_backend(LOCAL_BACKEND, reduced, y)
        yield estimator.get_fitted_forest().get_primary_forest().model


def _zero_columns(columns: Columns, group: list[int]) -> Columns:
    """Zero the columns of `group`. Dropping them would invalidate per-column parameters."""
    if isinstance(columns, list | np.ndarray):
        vectors = list(columns if isinstance(columns, list) else columns.T)
        zeros = np.zeros(count_rows(columns))
        for column in group:
            vectors[column] = zeros
        return vectors
    matrix = sparse.csc_array(columns, copy=True)
    for column in group:
        matrix.data[slice(*matrix.indptr[column : column + 2])] = 0
    return matrix
