"""Regularized and guided regularized forests, which select columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, override

import numpy as np

from weald import _core
from weald._data.sources import is_number
from weald._data.training_data import TrainingData
from weald._model.backend import Options, TrainingBackend
from weald._model.cross_validation import make_refit_attributes
from weald._model.fitted_forest import FittedForest
from weald._utils.constraints import Choice, FloatRange, ParameterError
from weald._utils.parameters import define_estimator, define_parameter
from weald.forests.classic.base import ClassicForest
from weald.forests.classic.breiman import BY_COLUMN, read_column_values
from weald.forests.classic.classifiers import ClassicClassifier
from weald.forests.classic.regressors import ClassicRegressor

_DEFAULTS = _core.get_default_options("regularized_regression")


@dataclass
class _SequentialBackend(TrainingBackend):
    """Grows each batch of trees in this process, from the columns that the earlier ones used."""

    used_columns: set[int]

    @override
    def fit_model(
        self,
        forest_type: str,
        data: TrainingData,
        options: Options,
        context: _core.Context,
        **inputs: np.ndarray,
    ) -> _core.Model:
        options = options | {"initial_columns": list(self.used_columns)}
        model = super().fit_model(forest_type, data, options, context, **inputs)
        self.used_columns.update(_core.list_split_columns(model))
        return model


@define_estimator
class RegularizedForest(ClassicForest):
    """The parameters and the selection of both regularized forests."""

    regularization_factor: Any = define_parameter(
        FloatRange(0, 1) | BY_COLUMN,
        "Multiplies the gain of a column that no split has used yet, so lower values select fewer. "
        "None is 0.8, or 1 with guidance. An array has a factor for each column. A dict is keyed "
        "by column name, and the columns that it omits have the factor 1.",
        default=None,
    )
    guidance: float = define_parameter(
        FloatRange(0, 1),
        "Moves each factor by this fraction towards its column's impurity importance, relative to "
        "the largest, in a random forest of 100 to 500 trees that is fitted first.",
        default=_DEFAULTS["guidance"],
    )
    min_evidence: float | str = define_parameter(
        FloatRange(0) | Choice("auto"),
        "The sum of squares that a column's first split must explain, in variances of one row. "
        "'auto' is 2 log(rows). For classes it is 3 log(rows), but at most the larger of 10 and "
        "the number of columns. With 0, small nodes select most columns by chance.",
        default="auto",
    )

    supports_partitions = False

    @property
    def selected_features_(self) -> np.ndarray:
        """The indices of the columns that any tree splits on, in ascending order."""
        return np.array(_core.list_split_columns(self.get_fitted_forest().model), dtype=np.intp)

    def get_support(self, indices: bool = False) -> np.ndarray:
        """Return which columns the forest selected.

        Parameters
        ----------
        indices : bool, default=False
            Return `selected_features_` instead of a mask.

        Returns
        -------
        ndarray of shape (n_features,) or (n_selected,)
        """
        selected = self.selected_features_
        return selected if indices else np.isin(np.arange(self.n_features_in_), selected)

    @override
    def make_options(self, data: TrainingData) -> Options:
        options = super().make_options(data) | {"guidance": self.guidance}
        if self.min_evidence != "auto":
            options["min_evidence"] = self.min_evidence
        if (factor := self.regularization_factor) is None:
            return options
        if is_number(factor):
            return options | {"regularization_factors": [factor]}
        factors = read_column_values(factor, data.schema, "regularization_factor", 1)
        if factors.min() < 0 or factors.max() > 1:
            raise ParameterError(
                f"regularization_factor must be in [0, 1], got values from {factors.min():g} to "
                f"{factors.max():g}."
            )
        return options | {"regularization_factors": factors.tolist()}

    @override
    def _grow_forest(
        self,
        backend: TrainingBackend,
        data: TrainingData,
        options: Options,
        y: np.ndarray,
        output_names: Sequence[str] | None,
        has_1d_response: bool,
    ) -> FittedForest:
        previous = self._get_warm_start()
        # Each tree depends on the earlier ones, so no other backend can distribute them.
        backend = _SequentialBackend(set(self.selected_features_.tolist() if previous else ()))
        return super()._grow_forest(backend, data, options, y, output_names, has_1d_response)

    @override
    def _compute_oob_attributes(
        self, fitted: FittedForest, data: TrainingData, options: Options
    ) -> dict[str, Any]:
        refit = make_refit_attributes(self._forest_type, options, data)
        return refit | super()._compute_oob_attributes(
            fitted.add_attributes(**refit), data, options
        )

    @override
    def _get_extra_facts(self) -> dict[str, str]:
        selection = f"{len(self.selected_features_):,} of {self.n_features_in_:,} columns"
        return super()._get_extra_facts() | {"selected": selection}


@define_estimator
class RegularizedForestClassifier(ClassicClassifier, RegularizedForest):  # type: ignore[misc]
    """A random forest for classification that selects a small set of columns, in place of RRF.

    A node splits on a new column only if its penalized gain exceeds that of every column that the
    forest has used (Deng and Runger 2012, 2013), so redundant columns stay out. Each node draws
    `max_features` of the used columns, and as many of the others. The selection sees all rows,
    so out-of-bag scores and predictions come from five cross-validation fits.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    selected_features_ : ndarray of shape (n_selected,)
        Beside the attributes of `RandomForestClassifier`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 30))
    >>> forest = weald.RegularizedForestClassifier(20, random_state=0)
    >>> forest.fit(X, (X[:, 3] > 0) & (X[:, 7] > 0)).selected_features_
    array([3, 7])
    """

    min_samples_split: int | float = define_parameter(default=_DEFAULTS["min_samples_split"])

    _forest_type = "regularized_classification"


@define_estimator
class RegularizedForestRegressor(ClassicRegressor, RegularizedForest):
    """A random forest for regression that selects a small set of columns.

    See `RegularizedForestClassifier` for the method.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    selected_features_ : ndarray of shape (n_selected,)
        Beside the attributes of `RandomForestRegressor`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 30))
    >>> weald.RegularizedForestRegressor(random_state=0).fit(X, X[:, 3] - X[:, 7]).get_support(True)
    array([3, 7])
    """

    max_features: int | float | str | None = define_parameter(default=1 / 3)
    min_samples_split: int | float = define_parameter(default=_DEFAULTS["min_samples_split"])

    _forest_type = "regularized_regression"
