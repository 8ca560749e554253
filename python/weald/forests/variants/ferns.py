"""Random ferns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, override

import numpy as np

from weald import _core
from weald._data.training_data import TrainingData
from weald._data.validation import require_one_column, warn_if_column_vector
from weald._model.backend import LOCAL_BACKEND, Options, TrainingBackend
from weald._model.capabilities import CapabilityError
from weald._model.fitted_forest import FittedForest
from weald._model.oob import compute_oob_score
from weald._utils.constraints import (
    BOOLEAN,
    FRACTION,
    NONE,
    Choice,
    InstanceOf,
    IntRange,
    ParameterError,
)
from weald._utils.parameters import define_estimator, define_parameter
from weald.forests.base import TREE_COUNT, BaseForest, FittedAttribute
from weald.forests.classic.breiman import define_categorical_features
from weald.forests.classic.classifiers import apply_class_weights, reapply_class_weights
from weald.forests.classifier_mixin import EncodedLabels, ForestClassifierMixin
from weald.inspection.trees import read_tree
from weald.results.importance import Importance
from weald.results.tree import Tree

_DEFAULTS = _core.get_default_options("ferns")


@define_estimator
class RandomFernsClassifier(ForestClassifierMixin, BaseForest):  # type: ignore[misc]
    """Random ferns (Özuysal et al. 2010; Kursa 2014), in place of R's rFerns.

    A fern applies the same few random splits to every row, and does not search for them. A leaf
    holds smoothed log class frequencies, corrected for the class sizes. The probabilities are a
    softmax of the ferns' summed scores, whose scale and class intercepts are fitted out of bag.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    oob_score_ : float
        With `oob_score`.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        With `oob_score`: the out-of-bag probabilities.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 4))
    >>> ferns = weald.RandomFernsClassifier(random_state=0).fit(X, X[:, 2] > 0)
    >>> int(ferns.feature_importances_.argmax())
    2
    """

    n_estimators: int = define_parameter(
        TREE_COUNT, "The number of ferns.", default=_DEFAULTS["trees"], kw_only=False
    )
    max_depth: int = define_parameter(
        IntRange(1, _core.MAX_FERN_DEPTH),
        "The splits of each fern, which has up to 2 ** max_depth leaves.",
        default=_DEFAULTS["max_depth"],
    )
    min_samples_leaf: int | float = define_parameter(
        description="The rows of the whole training table that each side of a split needs, as a "
        "count or a fraction.",
        default=_DEFAULTS["min_samples_leaf"],
    )
    max_samples: int | float | None = define_parameter(
        IntRange(1, _core.MAX_ROWS) | FRACTION | NONE,
        "The rows, or clusters, that each fern draws, as a count or a fraction. None is all.",
        default=None,
    )
    bootstrap: bool = define_parameter(default=_DEFAULTS["bootstrap"])
    class_weight: Any = define_parameter(
        InstanceOf(Mapping, "a dict") | Choice("balanced") | NONE,
        "Multiplies the sample weights, by label. 'balanced' gives the probabilities of equally "
        "frequent classes, and so decides as rFerns does.",
        default=None,
    )
    oob_score: bool = define_parameter(
        BOOLEAN, "Set `oob_score_` in `fit`: the out-of-bag accuracy.", default=False
    )
    categorical_features: Any = define_categorical_features()

    # Ferns search for no split, so these are no parameters.
    max_features: ClassVar[None] = None  # type: ignore[misc]
    min_samples_split: ClassVar[int] = 2  # type: ignore[misc]

    oob_score_ = FittedAttribute[float]()
    oob_decision_function_ = FittedAttribute[np.ndarray]()
    native_model_types = ("ferns",)
    tuning_loss = None

    @property
    def oob_importance_(self) -> Importance:
        """The decrease in the true class's out-of-bag log score if a column is permuted.

        It is the mean over the ferns that split on the column, as rFerns' `MeanScoreLoss` is, and
        0 if none does. It is exact over all permutations, and needs no table.
        """
        fitted = self.get_fitted_forest()
        if not _has_oob_rows(fitted):
            raise CapabilityError(
                f"oob_importance_ is not available for this {fitted.estimator_name}: every fern "
                "drew every row. Set bootstrap=True, or a lower max_samples."
            )
        values, std_errors = _core.compute_fern_importance(fitted.model)
        return Importance(values, fitted.schema.feature_names, "out-of-bag score loss", std_errors)

    @property
    def feature_importances_(self) -> np.ndarray:
        """The values of `oob_importance_`, with negative ones clipped to 0."""
        return np.maximum(self.oob_importance_.values, 0)

    @override
    def read_data(self, X: Any, sample_weight: Any = None, clusters: Any = None) -> TrainingData:
        return TrainingData.read(X, sample_weight, clusters, self.categorical_features)

    @override
    def make_options(self, data: TrainingData) -> Options:
        return super().make_options(data) | {"group_size": 1, "honesty": False}

    @override
    def compute_row_weights(self, data: TrainingData) -> np.ndarray:
        fitted = self.get_fitted_forest()
        return reapply_class_weights(fitted, data, fitted.parameters["class_weight"])

    @override
    def _train(self, backend: TrainingBackend, data: TrainingData, y: Any) -> FittedForest:
        labels = EncodedLabels.read(y, data.row_count)
        require_one_column(len(labels.classes), "y")
        warn_if_column_vector(y, 1)
        if self.class_weight is not None:
            data = apply_class_weights(data, self.class_weight, labels.classes, labels.codes)
        options = self.make_options(data) | {"class_counts": labels.class_counts}
        codes = labels.codes.astype(np.float64)
        # The calibration needs all ferns together, so no backend can divide them.
        model = LOCAL_BACKEND.fit_model("ferns", data, options, self._get_context(), y=codes)
        fitted = self._make_fitted_forest(
            model,
            data.schema,
            labels.output_names,
            has_1d_response=False,
            has_unequal_weights=bool(np.ptp(data.relative_weights[data.kept_mask])),
        )
        if self.oob_score:
            if not _has_oob_rows(fitted):
                raise ParameterError(
                    "oob_score=True needs rows that are out of bag, but every fern drew every row "
                    f"with bootstrap={self.bootstrap} and max_samples={self.max_samples}."
                )
            probabilities = fitted.predict(fitted.make_oob_query(data))
            fitted = fitted.add_attributes(
                oob_score_=compute_oob_score(model, probabilities),
                oob_decision_function_=probabilities,
            )
        return labels.attach_to(fitted)

    @override
    def _compute_importance(self, oob_query: _core.Query | None) -> Importance:
        if _has_oob_rows(self.get_fitted_forest()):
            return self.oob_importance_
        return super()._compute_importance(oob_query)

    @override
    def _read_tree(self, fitted: FittedForest, index: int) -> Tree:
        # A leaf stores only the total weight of each class, which counts its draws.
        tree = read_tree(fitted, index)
        draws = np.where(tree.children_left < 0, np.ceil(tree.weighted_n_node_samples), 0)
        counts = fitted.model.compute_subtree_sums(index, draws).astype(np.intp)
        return replace(tree, n_node_samples=counts)


def _has_oob_rows(fitted: FittedForest) -> bool:
    return bool((fitted.model.oob_mask & fitted.model.kept_mask).any())
