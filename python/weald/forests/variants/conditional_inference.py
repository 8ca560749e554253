"""Conditional inference forests, which select each split's column by a permutation test."""

from collections.abc import Mapping
from typing import Any, ClassVar, override

from weald import _core
from weald._data.categorical import read_declared_orders
from weald._data.training_data import TrainingData
from weald._model.backend import Options
from weald._utils.constraints import (
    FRACTION,
    NONE,
    Choice,
    FloatRange,
    InstanceOf,
    IntRange,
    ParameterError,
)
from weald._utils.parameters import define_estimator, define_parameter
from weald.forests.base import resolve_max_features
from weald.forests.classic.base import ClassicForest
from weald.forests.classic.classifiers import ClassicClassifier
from weald.forests.classic.regressors import ClassicRegressor
from weald.forests.classifier_mixin import EncodedLabels

_CLASSIFIER_DEFAULTS = _core.get_default_options("conditional_inference_classification")
_REGRESSOR_DEFAULTS = _core.get_default_options("conditional_inference_regression")
_MIN_AUTOMATIC_CANDIDATES = 5


@define_estimator
class ConditionalInferenceForest(ClassicForest):
    """The parameters of both conditional inference forests."""

    significance_level: float = define_parameter(
        FRACTION,
        "Below 1, a node is split only if its least p-value, times the number of tested columns, "
        "is at most this.",
        default=_REGRESSOR_DEFAULTS["significance_level"],
    )

    #: The value of `max_features` that 'auto' raises to a minimum.
    _breiman_max_features: ClassVar[str | float]

    @override
    def make_options(self, data: TrainingData) -> Options:
        options = super().make_options(data) | {"significance_level": self.significance_level}
        if self.max_features == "auto":
            column_count = int(options["columns_per_tree"])
            count = resolve_max_features(self._breiman_max_features, column_count)
            options["columns_per_node"] = min(max(count, _MIN_AUTOMATIC_CANDIDATES), column_count)
        return options


def _define_max_features(automatic_count: str) -> Any:
    return define_parameter(
        IntRange(1) | FRACTION | Choice("auto", "sqrt", "log2") | NONE,
        f"The columns that each node tests, as a count or a fraction. 'auto' is {automatic_count}, "
        "but at least 5. None is all.",
        default="auto",
    )


@define_estimator
class ConditionalInferenceForestClassifier(ClassicClassifier, ConditionalInferenceForest):  # type: ignore[misc]
    """A forest for nominal or ordinal classes whose splits favour no type of column.

    See `ConditionalInferenceForestRegressor` for the method. A y of an ordered categorical dtype is
    ordinal: tests and splits use the scores 0, 1, ... of its levels. `classes_` is sorted by value
    all the same. The attributes are those of `RandomForestClassifier`.

    Parameters
    ----------
    {parameters}

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 4))
    >>> forest = weald.ConditionalInferenceForestClassifier(random_state=0).fit(X, X[:, 0] > 0)
    >>> forest.predict([[2, 0, 0, 0]])
    array([ True])
    """

    max_features: int | float | str | None = _define_max_features("the square root of their number")
    min_samples_split: int | float = define_parameter(
        default=_CLASSIFIER_DEFAULTS["min_samples_split"]
    )
    min_samples_leaf: int | float = define_parameter(
        default=_CLASSIFIER_DEFAULTS["min_samples_leaf"]
    )
    max_samples: int | float | None = define_parameter(default=_CLASSIFIER_DEFAULTS["fraction"])
    bootstrap: bool = define_parameter(default=_CLASSIFIER_DEFAULTS["bootstrap"])
    class_scores: Any = define_parameter(
        InstanceOf(Mapping, "a dict") | NONE,
        "A number for each label, which makes every response ordinal. None takes the order of an "
        "ordered categorical dtype, and treats other labels as nominal.",
        default=None,
    )

    _forest_type = "conditional_inference_classification"
    _breiman_max_features = "sqrt"

    @override
    def _make_class_options(self, y: Any, labels: EncodedLabels) -> Options:
        scores: list[float] = []
        orders = read_declared_orders(y, "y") or [None] * len(labels.classes)
        for classes, order in zip(labels.classes, orders, strict=True):
            scores += self._read_scores(classes.tolist(), order)
        if not any(scores):
            return super()._make_class_options(y, labels)
        if self.criterion != "gini":
            raise ParameterError(
                f"An ordinal y is split by the squared error of its scores, so criterion must be "
                f"'gini', got {self.criterion!r}."
            )
        return super()._make_class_options(y, labels) | {"class_scores": scores}

    def _read_scores(self, classes: list[Any], order: list[Any] | None) -> list[float]:
        """Return a score for each class of one response. All are 0 if it is nominal."""
        by_label = self.class_scores
        if by_label is None and order is not None:
            by_label = {label: index for index, label in enumerate(order)}
        if by_label is None:
            return [0.0] * len(classes)
        for label in classes:
            if label not in by_label:
                raise ParameterError(f"class_scores has no score for the label {label!r} of y.")
            FloatRange(-1e300, 1e300).check(f"class_scores of {label!r}", by_label[label])
        # Any scores of two classes give the nominal splits.
        return [float(by_label[label]) if len(classes) > 2 else 0.0 for label in classes]


@define_estimator
class ConditionalInferenceForestRegressor(ClassicRegressor, ConditionalInferenceForest):
    """A forest for regression whose splits favour no type of column, in place of party's cforest.

    Each node tests its candidate columns for association with the response, and searches the
    thresholds of only the most significant (Hothorn, Hornik and Zeileis 2006; Strobl et al. 2007).
    A numeric column is tested for a trend in its ranks, and for an effect of being missing. With
    squared error, several responses are standardized for the splits. The attributes are those of
    `RandomForestRegressor`.

    Parameters
    ----------
    {parameters}

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 4))
    >>> forest = weald.ConditionalInferenceForestRegressor(random_state=0).fit(X, X[:, 0])
    >>> forest.predict([[1, 0, 0, 0]]).round(1)
    array([1.])
    """

    max_features: int | float | str | None = _define_max_features("a third of them")
    min_samples_split: int | float = define_parameter(
        default=_REGRESSOR_DEFAULTS["min_samples_split"]
    )
    min_samples_leaf: int | float = define_parameter(
        default=_REGRESSOR_DEFAULTS["min_samples_leaf"]
    )
    max_samples: int | float | None = define_parameter(default=_REGRESSOR_DEFAULTS["fraction"])
    bootstrap: bool = define_parameter(default=_REGRESSOR_DEFAULTS["bootstrap"])

    _forest_type = "conditional_inference_regression"
    _breiman_max_features = 1 / 3
