"""The forest that predicts one column from the others, and draws from its distribution."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from weald import _core
from weald._data.schema import Schema
from weald._data.training_data import TrainingData
from weald._model.backend import LOCAL_BACKEND
from weald._utils.batching import iter_slices
from weald.forests.base import resolve_max_features
from weald.imputation._ridge import fit_ridge
from weald.imputation._table import WorkingTable

# Further levels share classes, since the cost of a split grows with the number of classes.
_MAX_CLASSES = 32
# A value that this fraction of a column shares, such as 0 in an amount, is drawn unshifted.
_MIN_POINT_MASS = 0.1
_WEIGHT_BATCH_ROWS = 1024
# An initial model learns with this fraction of its predictors deleted, so that any may be missing.
_DELETED_FRACTION = 0.15


@dataclass(frozen=True)
class ForestSettings:
    """The parameters that the forests of all columns share."""

    tree_count: int
    max_features: int | float | str | None
    #: None is 3 for a numeric column and 1 for others, unless `Chain` selects the size.
    min_samples_leaf: int | None
    max_samples: int


@dataclass(frozen=True, eq=False)
class ColumnModel:
    """A forest on the other columns and on the scores of a ridge regression.

    An initial model has no scores, and reads only the observed cells. If imputation started from
    means and modes, related cells that are missing together would confirm each other's values.
    """

    column: int
    predictors: np.ndarray
    #: None in an initial model.
    coefficients: np.ndarray | None
    #: The rows of the training table in which the column is finite, and its values there.
    training_rows: np.ndarray
    targets: np.ndarray
    forest: _core.Model

    @classmethod
    def fit(
        cls,
        table: WorkingTable,
        column: int,
        predictors: np.ndarray,
        rows: np.ndarray,
        settings: ForestSettings,
        seed: int,
        context: _core.Context,
        weights: np.ndarray | None = None,
        is_initial: bool = False,
    ) -> ColumnModel:
        """Fit to the given rows. `weights` has an entry for each of them."""
        coefficients, level_count = None, table.summaries[column].level_count
        if not is_initial:
            terms, target_terms = table.get_terms(rows, predictors), table.get_terms(rows, [column])
            # Scores would displace the columns that identify a group of rows with one level. Only
            # the draws, which have weights, need them for a categorical column.
            if level_count and weights is None and len(predictors):
                coefficients = np.empty((terms.shape[1], 0))
            else:
                coefficients = fit_ridge(terms, target_terms, weights)
        features = _make_features(table, rows, predictors, coefficients)
        if is_initial:
            features[np.random.default_rng(seed).random(features.shape) < _DELETED_FRACTION] = (
                np.nan
            )
        levels = {
            index: tuple(range(summary.level_count))
            for index, predictor in enumerate(predictors.tolist())
            if (summary := table.summaries[predictor]).indicator_codes
        }
        data = TrainingData(Schema(features.shape[1], None, dict(levels)), features, weights)
        options: dict[str, Any] = {
            "seed": seed,
            "trees": settings.tree_count,
            "columns_per_node": resolve_max_features(settings.max_features, features.shape[1]),
            "min_samples_leaf": settings.min_samples_leaf or (1 if level_count else 3),
            "count": min(settings.max_samples, len(rows)),
            "keep_gains": False,
        }
        y = targets = table.values[rows, column]
        forest_type = "classic_regression"
        if level_count:
            forest_type, y = "classic_classification", targets % _MAX_CLASSES
            options["class_counts"] = [min(level_count, _MAX_CLASSES)]
        forest = LOCAL_BACKEND.fit_model(forest_type, data, options, context, y=y)
        return cls(column, predictors, coefficients, rows, targets, forest)

    def predict(self, table: WorkingTable, rows: np.ndarray, context: _core.Context) -> np.ndarray:
        """Return each row's conditional mean, or its most probable code."""
        level_count = table.summaries[self.column].level_count
        features = self._make_features(table, rows)
        if level_count > _MAX_CLASSES:
            return self._find_heaviest_codes(features, level_count, context)
        estimates = _core.predict(self.forest, _core.Query(features), False, context)[0]
        if level_count:
            return estimates.argmax(axis=1)
        return estimates[:, 0].clip(self.targets.min(), self.targets.max())

    def compute_oob_error(self, table: WorkingTable, context: _core.Context) -> float:
        """Return the out-of-bag squared error or Brier score, over that of a constant."""
        query = _core.Query(self._make_features(table, self.training_rows), out_of_bag=True)
        estimates = _core.predict(self.forest, query, False, context)[0]
        summary, targets = table.summaries[self.column], self.forest.targets
        if summary.level_count:
            targets = 1.0 * (targets == np.arange(estimates.shape[1]))
        else:
            estimates, targets = estimates / summary.scale, targets / summary.scale
        errors = np.square(estimates - targets).sum(axis=1)
        errors, variance = errors[~np.isnan(errors)], targets.var(axis=0).sum()
        return float(errors.mean() / variance) if len(errors) and variance else 0.0

    def draw_values(
        self,
        table: WorkingTable,
        rows: np.ndarray,
        rng: np.random.Generator,
        context: _core.Context,
    ) -> np.ndarray:
        """Draw a donor for each row by the forest's weights. `table` is as it was in `fit`.

        A numeric value moves by the difference of the two rows' ridge scores, to the nearest
        observed value. Without that, donors regress to the mean and slopes are biased.
        """
        features = self._make_features(table, rows)
        index = _core.ResponseIndex(self.forest, np.arange(len(self.targets), dtype=float)[:, None])
        levels = rng.random((len(rows), 1))
        query = _core.Query(features)
        donors = _core.draw_training_rows(self.forest, query, index, levels, context)[:, 0]
        summary, values = table.summaries[self.column], self.targets[donors]
        if summary.level_count:
            return values
        donor_scores = self._make_features(table, self.training_rows[donors])[:, -1]
        shifted = values / summary.scale + (features[:, -1] - donor_scores) * summary.spread
        distinct, counts = np.unique(self.targets, return_counts=True)
        scaled = distinct / summary.scale
        nearest = distinct[np.searchsorted((scaled[1:] + scaled[:-1]) / 2, shifted)]
        point_masses = distinct[counts >= max(2, _MIN_POINT_MASS * len(self.targets))]
        return np.where(np.isin(values, point_masses), values, nearest)

    def _make_features(self, table: WorkingTable, rows: np.ndarray) -> np.ndarray:
        return _make_features(table, rows, self.predictors, self.coefficients)

    def _find_heaviest_codes(
        self, features: np.ndarray, level_count: int, context: _core.Context
    ) -> np.ndarray:
        """Return the code whose training rows have the largest total forest weight."""
        count, codes = len(self.targets), np.empty(len(features))
        entries = np.ones(count), (np.arange(count), self.targets.astype(np.intp))
        indicators = sparse.csr_array(entries, shape=(count, level_count))
        for rows in iter_slices(len(features), _WEIGHT_BATCH_ROWS):
            query = _core.Query(features[rows])
            parts = _core.compute_weights(self.forest, query, context)
            weights = sparse.csr_array(parts, shape=(len(query), count))
            codes[rows] = (weights @ indicators).argmax(axis=1)
        return codes


def _make_features(
    table: WorkingTable, rows: np.ndarray, predictors: np.ndarray, coefficients: np.ndarray | None
) -> np.ndarray:
    cells = np.ix_(rows, predictors)
    if coefficients is not None:
        return np.hstack([table.values[cells], table.get_terms(rows, predictors) @ coefficients])
    if not len(predictors):  # A forest needs a column.
        return np.zeros((len(rows), 1))
    return np.where(table.missing_mask[cells], np.nan, table.values[cells])
