"""Synthetic forests: the out-of-bag estimates of several forests are columns of a final one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, override

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin, RegressorMixin

from weald import _core
from weald._data.limits import check_limit, check_magnitude
from weald._data.sparse_table import canonicalize_sparse
from weald._data.table import take_columns
from weald._data.training_data import TrainingData
from weald._data.validation import check_response, get_response_names, warn_if_column_vector
from weald._model.backend import Options, TrainingBackend
from weald._model.fitted_forest import FittedForest
from weald._model.oob import compute_oob_score
from weald._model.queries import select_trees
from weald._utils.constraints import (
    BOOLEAN,
    IntRange,
    ParameterConstraint,
    ParameterError,
    is_integer,
)
from weald._utils.parameters import define_estimator, define_parameter
from weald.forests.base import FittedAttribute
from weald.forests.classic.breiman import BreimanForest
from weald.forests.classifier_mixin import EncodedLabels, ForestClassifierMixin

# Each class or response has a final forest, so time and memory grow in proportion.
_MAX_OUTPUTS = 256


def _is_size_list(value: Any) -> bool:
    is_list = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return is_list and len(value) > 0 and all(is_integer(size) and size >= 1 for size in value)


@define_estimator
class SyntheticForest(BreimanForest):
    """The fit that the synthetic classifier and regressor share."""

    n_estimators: int = define_parameter(
        description="The trees of each stage, and of each final forest.", default=100, kw_only=False
    )
    bootstrap: bool = define_parameter(
        description="Draw rows with replacement. The stages need rows that are out of bag, so they "
        "also do so if they would otherwise draw all rows.",
        default=True,
    )
    leaf_sizes: Sequence[int] = define_parameter(
        ParameterConstraint("a non-empty list of integers >= 1", _is_size_list),
        "The rows that each side of a split needs, for each stage; at least min_samples_leaf.",
        default=(1, 3, 10, 30, 100),
    )
    final_leaf_size: int = define_parameter(
        IntRange(1), "As leaf_sizes, for the final forests.", default=3
    )
    oob_score: bool = define_parameter(
        BOOLEAN, "Set `oob_score_` in `fit`: the out-of-bag accuracy or R².", default=False
    )

    oob_score_ = FittedAttribute[float]()
    #: The name in the core's registry, and the attribute for the out-of-bag estimates.
    _forest_type: ClassVar[str]
    _oob_attribute: ClassVar[str]

    def _fit_model(
        self,
        backend: TrainingBackend,
        data: TrainingData,
        y: np.ndarray,
        final_targets: np.ndarray,
        class_count: int = 0,
    ) -> _core.Model:
        """Fit the stages to `y`, and a final forest to each column of `final_targets`."""
        options, context = self.make_options(data), self._get_context()
        stage_count, final_count = len(self.leaf_sizes), final_targets.shape[1]
        forest_count = max(stage_count, final_count)
        name = f"With n_estimators={self.n_estimators}, a set of {forest_count} forests"
        check_limit(forest_count * self.n_estimators, _core.MAX_TREES, name, "trees")
        draws_all_rows = not self.bootstrap and options["count"] in (0, data.unit_count)
        if draws_all_rows and self.oob_score:
            raise ParameterError(
                "oob_score=True needs rows that are out of bag, got bootstrap=False and "
                f"max_samples={self.max_samples}. Set bootstrap=True, or a lower max_samples."
            )
        rng = np.random.default_rng(options["seed"])
        *seeds, final_seed = rng.integers(2**63, size=stage_count + 1).tolist()

        def fit_forest(
            table: TrainingData, targets: np.ndarray, leaf_size: int, **changes: Any
        ) -> _core.Model:
            leaf_size = min(int(leaf_size), _core.MAX_ROWS)
            changes["min_samples_leaf"] = max(leaf_size, options["min_samples_leaf"])
            if class_count:
                changes["class_counts"] = [class_count if table is data else 2]
            targets = targets.astype(np.float64)
            return backend.fit_model(
                self._forest_type, table, options | changes, context, y=targets
            )

        forests = [
            fit_forest(data, y, size, seed=seed, bootstrap=self.bootstrap or draws_all_rows)
            for seed, size in zip(seeds, self.leaf_sizes, strict=True)
        ]
        stages, query = _core.merge(forests, context), data.make_query(out_of_bag=True)
        estimates = [
            _core.predict(stages, select_trees(query, trees), False, context)[0][:, -final_count:]
            for trees in np.arange(stages.tree_count).reshape(stage_count, -1)
        ]
        extended = _extend_table(data, np.hstack(estimates))
        # With one seed, a row is out of bag in the same trees of every final forest.
        finals = [
            fit_forest(
                extended,
                targets,
                self.final_leaf_size,
                seed=final_seed,
                **_select_final_columns(options, data, stage_count, final_count, index),
            )
            for index, targets in enumerate(final_targets.T)
        ]
        return _core.make_synthetic(stages, stage_count, finals, context)

    def _add_oob_attributes(self, fitted: FittedForest, data: TrainingData) -> FittedForest:
        if not self.oob_score:
            return fitted
        estimates = fitted.predict(fitted.make_oob_query(data))
        score = compute_oob_score(fitted.model, estimates)
        return fitted.add_attributes(oob_score_=score, **{self._oob_attribute: estimates})

    @override
    def _get_extra_facts(self) -> dict[str, str]:
        model = self.get_fitted_forest().model
        stage_count = model.parameters["stage_count"]
        return {"stages": f"{stage_count}, before {model.components[1].tree_count:,} final trees"}

    @classmethod
    @override
    def _infer_parameters(cls, model: _core.Model) -> dict[str, Any]:
        return {"n_estimators": model.tree_count // model.parameters["stage_count"]}


@define_estimator
class SyntheticForestClassifier(ForestClassifierMixin, SyntheticForest):  # type: ignore[misc]
    """A forest that also splits on the probabilities of forests with several leaf sizes.

    It chooses the amount of smoothing locally, without tuning (Ishwaran and Malley 2014). Each
    class has a final forest, which increases with that class's probabilities from the stages. It
    takes one response with up to 256 classes. Importance, `apply` and `tree` refer to the stages.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    oob_score_ : float
        With `oob_score`.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        With `oob_score`: the out-of-bag probabilities.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 4))
    >>> forest = weald.SyntheticForestClassifier(30, random_state=0).fit(X, X[:, 0] > 0)
    >>> forest.predict([[2, 0, 0, 0]])
    array([ True])
    """

    oob_decision_function_ = FittedAttribute[np.ndarray]()
    native_model_types = ("synthetic_classes",)
    _forest_type = "classification"
    _oob_attribute = "oob_decision_function_"

    @override
    def _train(self, backend: TrainingBackend, data: TrainingData, y: Any) -> FittedForest:
        labels = EncodedLabels.read(y, data.row_count)
        if (response_count := len(labels.classes)) > 1:
            raise ValueError(f"y must have 1 column for a synthetic forest, got {response_count}.")
        warn_if_column_vector(y, 1)
        (class_count,) = labels.class_counts
        check_limit(class_count, _MAX_OUTPUTS, "y", "classes")
        indicators = labels.codes == np.arange(class_count == 2, class_count)
        model = self._fit_model(backend, data, labels.codes, indicators, class_count)
        names = labels.output_names
        fitted = self._make_fitted_forest(model, data.schema, names, has_1d_response=False)
        return self._add_oob_attributes(labels.attach_to(fitted), data)


@define_estimator
class SyntheticForestRegressor(MultiOutputMixin, RegressorMixin, SyntheticForest):
    """A forest that also splits on the predictions of forests with several leaf sizes.

    It chooses the amount of smoothing locally, without tuning (Ishwaran and Malley 2014). Each
    response has a final forest, which increases with the predictions of the stages. It takes up to
    256 responses. Importance, `apply` and `tree` refer to the stages.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    oob_score_ : float
        With `oob_score`.
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        With `oob_score`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 4))
    >>> forest = weald.SyntheticForestRegressor(30, random_state=0).fit(X, X[:, 0])
    >>> forest.predict([[1, 0, 0, 0]]).round()
    array([1.])
    """

    max_features: int | float | str | None = define_parameter(default=1 / 3)

    oob_prediction_ = FittedAttribute[np.ndarray]()
    native_model_types = ("synthetic_mean",)
    tuning_loss = "squared_error"
    _forest_type = "regression"
    _oob_attribute = "oob_prediction_"

    def oob_predict(self, X: Any) -> np.ndarray:
        """Predict each training row from the trees, of every stage, that did not draw it.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The training table.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            A row that every final tree drew gives NaN, with a warning.
        """
        fitted = self.get_fitted_forest()
        return fitted.predict(fitted.make_oob_query(X))

    @override
    def _train(self, backend: TrainingBackend, data: TrainingData, y: Any) -> FittedForest:
        response = check_response(y, data.row_count).reshape(data.row_count, -1)
        response_count = response.shape[1]
        warn_if_column_vector(y, response_count)
        check_limit(response_count, _MAX_OUTPUTS, "y", "columns")
        check_magnitude(response[data.kept_mask], "y")
        model, names = self._fit_model(backend, data, response, response), get_response_names(y)
        is_1d = response_count == 1
        fitted = self._make_fitted_forest(model, data.schema, names, has_1d_response=is_1d)
        return self._add_oob_attributes(fitted, data)


def _extend_table(data: TrainingData, added: np.ndarray) -> TrainingData:
    """Return the table with further numeric columns. Dense ones are not copied."""
    column_count, columns = data.schema.column_count, data.columns
    if sparse.issparse(columns):
        columns = canonicalize_sparse(sparse.hstack([columns, type(columns)(added)]))
    else:
        columns = [*take_columns(columns, range(column_count)), *added.T]
    schema = replace(data.schema, column_count=column_count + added.shape[1], names=None)
    return TrainingData(schema, columns, data.weights, data.clusters)


def _select_final_columns(
    options: Options, data: TrainingData, stage_count: int, final_count: int, index: int
) -> Options:
    """Return the options with which a final forest uses X and the estimates of output `index`.

    A node has a further candidate for each stage. The weights keep the estimates among the
    candidates in a table of any width.
    """
    column_count, candidate_count = data.schema.column_count, options["columns_per_node"]
    weights = np.array(options.get("column_weights", np.ones(column_count)))
    weights /= weights.max()
    is_own = np.arange(stage_count * final_count) % final_count == index
    return {
        "columns_per_tree": 0,
        "columns_per_node": candidate_count + stage_count,
        "column_weights": [*weights.tolist(), *(is_own * weights.sum() / candidate_count).tolist()],
        "monotone": [0] * column_count + [1] * len(is_own),
    }
