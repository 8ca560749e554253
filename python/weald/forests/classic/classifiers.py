"""Random forests and extra-trees for classification."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, override

import numpy as np
from sklearn.utils import Tags

from weald import _core
from weald._data.training_data import TrainingData
from weald._data.validation import warn_if_column_vector
from weald._model.backend import Options, TrainingBackend
from weald._model.classes import get_class_codes, get_class_counts
from weald._model.fitted_forest import FittedForest
from weald._utils.constraints import BOOLEAN, NONE, Choice, FloatRange, InstanceOf, ParameterError
from weald._utils.parameters import define_estimator, define_parameter
from weald.forests.base import FittedAttribute
from weald.forests.classic.base import ClassicForest
from weald.forests.classic.extra_trees import (
    ExtraTreesMixin,
    define_bootstrap_features,
    define_max_features,
)
from weald.forests.classic.weighted_subspace import WeightedSubspaceForest
from weald.forests.classifier_mixin import EncodedLabels, ForestClassifierMixin, get_classes
from weald.forests.projection_parameters import ProjectionMixin
from weald.inspection.trees import read_tree
from weald.results.tree import Tree

# The values of the core's option class_balance.
_REWEIGHT_CLASSES, _RESAMPLE_CLASSES = 1, 2


@define_estimator
class ClassicClassifier(ForestClassifierMixin, ClassicForest):  # type: ignore[misc]
    """A classic forest of classification trees."""

    criterion: str = define_parameter(
        Choice("gini", "entropy", "log_loss"),
        "The impurity that splits minimize. 'log_loss' is another name for 'entropy'.",
        default="gini",
    )
    class_weight: Any = define_parameter(
        InstanceOf(Mapping | list, "a dict, a list of dicts")
        | Choice("balanced", "balanced_subsample")
        | NONE,
        "Multiplies the sample weights: by label, with a dict for each response. 'balanced' gives "
        "each class the same total, and 'balanced_subsample' does so within each tree's sample.",
        default=None,
    )
    voting: str = define_parameter(
        Choice("soft", "hard"),
        "Average the class fractions of the leaves, or let each tree vote for one class.",
        default="soft",
    )
    balanced_sampling: bool = define_parameter(
        BOOLEAN,
        "Each tree draws from every class as many rows as the smallest class has, scaled by "
        "max_samples. It needs the bootstrap, one response and no clusters.",
        default=False,
    )

    oob_decision_function_ = FittedAttribute[np.ndarray]()
    _forest_type = "classification"

    @override
    def make_options(self, data: TrainingData) -> Options:
        options = super().make_options(data)
        options |= {"entropy": self.criterion != "gini", "hard_voting": self.voting == "hard"}
        if self.balanced_sampling:
            options["class_balance"] = _RESAMPLE_CLASSES
        elif self._is_reweighted_per_tree():
            options["class_balance"] = _REWEIGHT_CLASSES
        return options

    @override
    def compute_row_weights(self, data: TrainingData) -> np.ndarray:
        fitted = self.get_fitted_forest()
        class_weight = fitted.parameters["class_weight"]
        if fitted.parameters["balanced_sampling"]:
            class_weight = "balanced"
        return reapply_class_weights(fitted, data, class_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _train(self, backend: TrainingBackend, data: TrainingData, y: Any) -> FittedForest:
        labels = EncodedLabels.read(y, data.row_count)
        warn_if_column_vector(y, len(labels.classes))
        if self.class_weight is not None and not self._is_reweighted_per_tree():
            data = apply_class_weights(data, self.class_weight, labels.classes, labels.codes)
        options = self.make_options(data) | self._make_class_options(y, labels)
        self._validate_classes(labels, data, options)
        codes, names = labels.codes.astype(np.float64), labels.output_names
        fitted = self._grow_forest(backend, data, options, codes, names, False)
        return labels.attach_to(fitted)

    def _make_class_options(self, y: Any, labels: EncodedLabels) -> Options:
        return {"class_counts": labels.class_counts}

    def _validate_classes(
        self, labels: EncodedLabels, data: TrainingData, options: Options
    ) -> None:
        if (previous := self._get_warm_start()) is not None:
            old, new = ([c.tolist() for c in cs] for cs in (get_classes(previous), labels.classes))
            if old != new:
                raise ValueError(f"With warm_start, y must have the same classes {old}, got {new}.")
        counts = labels.class_counts
        if "monotone" in options and len(counts) == 1 and counts != [2]:
            raise ParameterError(f"monotonic_cst needs two classes, but y has {counts[0]}.")
        if not self.balanced_sampling:
            return
        if not self.bootstrap or len(counts) > 1 or data.clusters is not None:
            raise ParameterError(
                "balanced_sampling needs bootstrap=True, one response and no clusters, got "
                f"bootstrap={self.bootstrap}, {len(counts)} response(s) and "
                f"{'no ' if data.clusters is None else ''}clusters. "
                "class_weight='balanced_subsample' needs none of these."
            )
        if isinstance(self.class_weight, str):
            raise ParameterError(
                f"Set balanced_sampling=True or class_weight={self.class_weight!r}, not both."
            )

    def _is_weighted_bootstrap(self, data: TrainingData) -> bool:
        return super()._is_weighted_bootstrap(data) and not self.balanced_sampling

    def _is_reweighted_per_tree(self) -> bool:
        is_subsampled = self.bootstrap or self.max_samples is not None
        return is_subsampled and self.class_weight == "balanced_subsample"

    def _read_tree(self, fitted: FittedForest, index: int) -> Tree:
        return read_tree(fitted, index, entropy=fitted.parameters["criterion"] != "gini")


@define_estimator
class RandomForestClassifier(ProjectionMixin, ClassicClassifier, WeightedSubspaceForest):  # type: ignore[misc]
    """Breiman's random forest for classification, in place of scikit-learn's.

    It also takes missing values, categories and clusters.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list with one for each response
    oob_score_ : float
        With `oob_score`.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes[, n_outputs])
        With `oob_score`: the out-of-bag probabilities.
    oob_curve_ : ErrorCurve
        With `early_stopping`: the Brier score that it monitored.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 4))
    >>> forest = weald.RandomForestClassifier(random_state=0).fit(X, X[:, 0] > 0)
    >>> forest.predict([[2, 0, 0, 0]])
    array([ True])
    """

    @classmethod
    def _can_load_model(cls, model: _core.Model) -> bool:
        if model.type_name != "classes":
            return model.type_name == "votes"
        # ProbabilityForest loads an honest model of one response.
        return not model.honest or len(get_class_counts(model)) > 1

    @classmethod
    def _infer_parameters(cls, model: _core.Model) -> dict[str, Any]:
        voting = "hard" if model.type_name == "votes" else "soft"
        return super()._infer_parameters(model) | {"voting": voting}


@define_estimator
class ExtraTreesClassifier(ClassicClassifier, ExtraTreesMixin, WeightedSubspaceForest):  # type: ignore[misc]
    """Extremely randomized trees for classification, in place of scikit-learn's.

    Each candidate column gets one random threshold (Geurts, Ernst and Wehenkel 2006). The
    attributes are those of `RandomForestClassifier`.

    Parameters
    ----------
    {parameters}
    """

    bootstrap: bool = define_parameter(default=False)
    max_features: int | float | str | None = define_max_features("sqrt")
    bootstrap_features: bool = define_bootstrap_features()


def reapply_class_weights(
    fitted: FittedForest, data: TrainingData, class_weight: Any
) -> np.ndarray:
    """Return the relative weights of a forest's training rows, times their class weights."""
    if class_weight:
        codes = get_class_codes(fitted.model)
        data = apply_class_weights(data, class_weight, get_classes(fitted), codes)
    return data.relative_weights


def apply_class_weights(
    data: TrainingData, class_weight: Any, classes: list[np.ndarray], codes: np.ndarray
) -> TrainingData:
    """Multiply the sample weights by each row's class weight, for each response."""
    if isinstance(class_weight, Mapping):
        class_weight = [class_weight]
    if isinstance(class_weight, list) and len(class_weight) != len(classes):
        raise ParameterError(
            f"class_weight needs a list with one dict for each of y's {len(classes)} responses, "
            f"got {len(class_weight)}."
        )
    weights = np.ones(len(codes)) if data.weights is None else data.weights.copy()
    for response, labels in enumerate(classes):
        if isinstance(class_weight, str):
            totals = np.bincount(codes[:, response], data.relative_weights, len(labels))
            factors = totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, np.inf)
        else:
            factors = _read_label_weights(class_weight[response], labels.tolist())
        weights *= factors[codes[:, response]]
    if not weights.any():
        raise ParameterError(f"class_weight={class_weight!r} leaves no row with a positive weight.")
    return replace(data, weights=weights)


def _read_label_weights(weights: Any, labels: list[Any]) -> np.ndarray:
    if not isinstance(weights, Mapping):
        raise ParameterError(f"A list for class_weight must contain dicts, got {weights!r}.")
    # A label may be absent from one fold of the data, but not while a class lacks its weight.
    unknown, missing = weights.keys() - set(labels), set(labels) - weights.keys()
    if unknown and missing:
        raise ParameterError(
            f"class_weight names {unknown.pop()!r}, which is not in y, but not {missing.pop()!r}."
        )
    for label, weight in weights.items():
        FloatRange(0).check(f"class_weight of {label!r}", weight)
    return np.array([weights.get(label, 1) for label in labels], dtype=np.float64)
