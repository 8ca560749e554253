"""The scikit-learn transformer that imputes mixed tables."""

from contextlib import closing
from dataclasses import asdict
from itertools import islice
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from weald import _core
from weald._data.schema import Schema
from weald._data.sources import as_array, as_frame
from weald._data.table import (
    find_boolean_columns,
    iterate_columns,
    read_queries,
    read_training,
    to_dense,
)
from weald._model.serialization import make_pickle_state, read_pickle_state
from weald._utils.constraints import (
    FRACTION,
    N_JOBS,
    NONE,
    VERBOSE,
    Choice,
    IntRange,
    draw_seed,
)
from weald._utils.runtime import ProgressBar, make_context
from weald._utils.warnings import warn
from weald.forests.base import TREE_COUNT
from weald.imputation._cells import (
    Replacement,
    find_missing_cells,
    read_level_values,
    replace_cells,
)
from weald.imputation._chain import Chain
from weald.imputation._column_model import ForestSettings
from weald.imputation._table import ColumnSummary

_CONSTRAINTS = {
    "n_estimators": TREE_COUNT,
    "max_iter": IntRange(1),
    "max_features": IntRange(1) | FRACTION | Choice("sqrt", "log2") | NONE,
    "min_samples_leaf": IntRange(1, _core.MAX_ROWS) | NONE,
    "max_samples": IntRange(1),
    "n_jobs": N_JOBS,
    "verbose": VERBOSE,
}
# An identifier has over this many levels, and over this many for each observed cell.
_MIN_IDENTIFIER_LEVELS = 64
_MIN_IDENTIFIER_FRACTION = 0.9


class ForestImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill the missing cells of a mixed table by forests, as missForest does.

    Each column is predicted from the others, in repeated sweeps (Stekhoven and Bühlmann 2012).
    `transform` gives one point estimate, and `draw_imputations` gives tables for multiple
    imputation. The imputer keeps the training table, and so do its pickles.

    Parameters
    ----------
    random_state : int, NumPy random generator or None, default=None
        The seed.
    n_estimators : int, default=100
        The trees of each column's forest. The sweeps before the last grow 6, and those of
        `draw_imputations` 10.
    max_iter : int, default=10
        The maximum number of sweeps before the last. They end once the out-of-bag error falls by
        under 10%.
    max_features : int, float, 'sqrt', 'log2' or None, default='sqrt'
        The candidate columns in each node, as a count or a fraction. None is all, which
        `draw_imputations` always uses.
    min_samples_leaf : int, default=None
        The rows that each side of a split needs. None is 2 to 24 for a numeric column and 1 to 8
        for others, increasing with the column's out-of-bag error, and 8 in `draw_imputations`.
    max_samples : int, default=50000
        The maximum number of rows that a tree draws, which bounds its time and memory.
    categorical_features : array-like of int, str or bool, default=None
        The categorical columns, as in `RandomForestClassifier`. None selects them by dtype.
    n_jobs : int, default=None
        The thread count. None takes what OpenMP allows, and -1 all cores.
    verbose : int, default=0
        Always show a progress bar.

    Attributes
    ----------
    n_iter_ : int
        The number of sweeps before the last.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names seen in `fit`, if the table had any.

    Examples
    --------
    >>> X = np.linspace(0, 10, 200)[:, None] * [1, 2]
    >>> imputer = weald.ForestImputer(random_state=0).fit(X)
    >>> imputer.transform([[3, np.nan], [np.nan, 16]]).round()
    array([[ 3.,  6.],
           [ 8., 16.]])
    """

    def __init__(
        self,
        random_state: Any = None,
        *,
        n_estimators: int = 100,
        max_iter: int = 10,
        max_features: int | float | str | None = "sqrt",
        min_samples_leaf: int | None = None,
        max_samples: int = 50_000,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.random_state = random_state
        self.n_estimators = n_estimators
        self.max_iter = max_iter
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.max_samples = max_samples
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit a forest for each column, also for those without a missing cell.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            An array, or a pandas, Polars or Arrow table. Nulls, NaN and blank text are missing.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        for name, constraint in _CONSTRAINTS.items():
            constraint.check(f"{name} of {type(self).__name__}", getattr(self, name))
        rng = np.random.default_rng(draw_seed(self.random_state))
        _validate_dense(X)
        schema, encoded = read_training(X, self.categorical_features)
        matrix = to_dense(encoded)
        columns = [j for j, values in enumerate(matrix.T) if _is_imputable(values, schema, j)]
        level_values = _read_levels(X, matrix, schema, columns)
        summaries = [
            ColumnSummary.from_values(
                values[np.isfinite(values)],
                len(level_values.get(column, ())),
                column in schema.ordered_columns,
            )
            for column, values in zip(columns, matrix.T[columns], strict=True)
        ]
        settings = ForestSettings(
            self.n_estimators, self.max_features, self.min_samples_leaf, self.max_samples
        )
        context, matrix = make_context(self.n_jobs), matrix[:, columns]
        # Several BLAS threads would round differently from one.
        with closing(ProgressBar(bool(self.verbose))) as bar, threadpool_limits(1, "blas"):
            chain = Chain.fit(matrix, summaries, settings, self.max_iter, rng, context, bar.update)
        self._schema, self._columns, self._level_values = schema, columns, level_values
        self._chain, self.n_iter_ = chain, chain.sweep_count
        self.n_features_in_ = schema.column_count
        self.__dict__.pop("feature_names_in_", None)
        if schema.names is not None:
            self.feature_names_in_ = np.array(schema.names, dtype=object)
        return self

    def transform(self, X: Any) -> Any:
        """Replace each missing cell by its conditional mean, or its most probable level.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Any rows with the columns of `fit`. A new level is kept, and predicts as if missing.

        Returns
        -------
        table of shape (n_rows, n_features)
            A copy of X, of its type and with its index and dtypes. Integer dtypes are rounded.
        """
        matrix, missing_rows = self._read_rows(X)
        completed = self._chain.impute(matrix, make_context(self.n_jobs))
        return self._write_cells(X, completed, missing_rows)

    def draw_imputations(
        self, X: Any, n_imputations: int = 20, *, n_iter: int = 5, random_state: Any = None
    ) -> list[Any]:
        """Complete X several times by random draws, for multiple imputation.

        The draws reflect the spread of each cell and the uncertainty of the forests, which are
        refitted to the training table for each imputation. Analyse each table, and pool the
        results by Rubin's rules. X must include the outcome of that analysis.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Usually the table of `fit`, but any rows with its columns.
        n_imputations : int, default=20
            The number of tables.
        n_iter : int, default=5
            The sweeps for each table. Strongly related columns that are often missing together
            need more.
        random_state : int, NumPy random generator or None, default=None
            The seed. None takes that of the imputer.

        Returns
        -------
        list of tables of shape (n_rows, n_features)
            Copies of X, of its type and with its index and dtypes. Each drawn value is one that
            its column had in `fit`.
        """
        IntRange(1).check("n_imputations", n_imputations)
        IntRange(1).check("n_iter", n_iter)
        matrix, missing_rows = self._read_rows(X)
        seed = draw_seed(self.random_state if random_state is None else random_state)
        rng, tables = np.random.default_rng(seed), []
        draws = self._chain.iter_draws(matrix, n_iter, rng, make_context(self.n_jobs))
        with closing(ProgressBar(bool(self.verbose))) as bar, threadpool_limits(1, "blas"):
            for completed in islice(draws, n_imputations):
                tables.append(self._write_cells(X, completed, missing_rows))
                bar.update("drawing", len(tables), n_imputations)
        return tables

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        attributes, fitted = dict(vars(self)), None
        if "_chain" in attributes:
            fitted = {
                "schema": asdict(attributes.pop("_schema")),
                "columns": attributes.pop("_columns"),
                "level_values": attributes.pop("_level_values"),
                "chain": attributes.pop("_chain").to_state(),
            }
        return make_pickle_state(attributes=attributes, fitted=fitted)

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = read_pickle_state(self, state)
        self.__dict__.update(state["attributes"])
        if (fitted := state["fitted"]) is not None:
            self._schema, self._columns = Schema(**fitted["schema"]), fitted["columns"]
            self._level_values = fitted["level_values"]
            self._chain = Chain.from_state(fitted["chain"])

    def _read_rows(self, X: Any) -> tuple[np.ndarray, list[tuple[str, np.ndarray]]]:
        """Return the encoded columns that have a model, and each one's name and missing rows."""
        check_is_fitted(self)
        _validate_dense(X)
        matrix = to_dense(read_queries(X, self._schema, type(self).__name__))
        missing_rows = [
            (name, np.flatnonzero(find_missing_cells(source, name)))
            for _, source, name in iterate_columns(_as_table(X), self._schema.names)
        ]
        skipped = sorted(set(range(len(missing_rows))) - set(self._columns))
        if names := [self._schema.feature_names[j] for j in skipped if len(missing_rows[j][1])]:
            warn(
                f"{len(names)} column(s) of X keep their missing cells, such as {names[0]!r}: in "
                "fit they had no finite value, or were identifiers with a level for nearly every "
                "row. Drop these columns, or fill them with a constant."
            )
        return matrix[:, self._columns], [missing_rows[column] for column in self._columns]

    def _write_cells(
        self, X: Any, completed: np.ndarray, missing_rows: list[tuple[str, np.ndarray]]
    ) -> Any:
        replacements = {}
        for column, cells, (name, rows) in zip(
            self._columns, completed.T, missing_rows, strict=True
        ):
            values = cells[rows]
            if column in self._level_values:
                values = self._level_values[column][values.astype(np.intp)]
            if len(rows):
                replacements[column] = Replacement(name, rows, values)
        return replace_cells(X, replacements)


def _validate_dense(X: Any) -> None:
    if sparse.issparse(X):
        raise TypeError(
            f"X must be dense, got a sparse {type(X).__name__}, whose absent entries are zeros and "
            "not missing. Pass X.toarray(), with NaN in the missing cells. weald's forests take "
            "sparse input with NaN as it is."
        )


def _as_table(X: Any) -> Any:
    frame = as_frame(X)
    return as_array(X, "X") if frame is None else frame


def _is_imputable(values: np.ndarray, schema: Schema, column: int) -> bool:
    """Return False for an empty column, and for an identifier, which a guess would duplicate."""
    observed = values[np.isfinite(values)]
    if column in schema.levels and column not in schema.ordered_columns:
        limit = max(_MIN_IDENTIFIER_LEVELS, _MIN_IDENTIFIER_FRACTION * len(observed))
        return len(schema.levels[column]) <= limit
    return len(observed) > 0


def _read_levels(
    X: Any, matrix: np.ndarray, schema: Schema, columns: list[int]
) -> dict[int, np.ndarray]:
    """Return the caller's value for each code of the categorical and boolean `columns`."""
    level_counts = dict.fromkeys(find_boolean_columns(X, columns), 2)
    level_counts |= {j: len(schema.levels[j]) for j in columns if j in schema.levels}
    return {
        index: read_level_values(source, name, matrix[:, index], level_counts[index])
        for index, source, name in iterate_columns(_as_table(X), schema.names)
        if index in level_counts
    }
