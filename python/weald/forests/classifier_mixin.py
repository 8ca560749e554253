"""Class labels: their encoding, and the methods of every forest that classifies."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin

from weald import _core
from weald._data.table import take_rows
from weald._data.validation import check_labels, get_response_names
from weald._model.classes import (
    get_class_bounds,
    get_class_counts,
    select_labels,
    split_probabilities,
)
from weald._model.cross_validation import predict_out_of_bag
from weald._model.estimator import ForestEstimator
from weald._model.fitted_forest import FittedForest
from weald._utils.batching import iter_slices
from weald.forests.base import FittedAttribute

# The maximum number of class probabilities that `predict` keeps in memory.
_MAX_BATCH_VALUES = 2**22


@dataclass(frozen=True)
class EncodedLabels:
    """The class labels that were passed to `fit`."""

    #: The sorted labels of each response.
    classes: list[np.ndarray]
    #: Each row's index in `classes`, of shape (rows, responses).
    codes: np.ndarray
    #: The name of each probability in C and C++: the label, or "response=label".
    output_names: list[str]

    @classmethod
    def read(cls, y: Any, row_count: int) -> EncodedLabels:
        """Validate and encode `y`."""
        classes, codes = check_labels(y, row_count)
        if len(classes) == 1:
            return cls(classes, codes, list(map(str, classes[0].tolist())))
        response_names = get_response_names(y) or [f"y{index}" for index in range(len(classes))]
        pairs = zip(response_names, classes, strict=True)
        names = [f"{name}={label}" for name, labels in pairs for label in labels.tolist()]
        return cls(classes, codes, names)

    @property
    def class_counts(self) -> list[int]:
        """The number of classes of each response."""
        return list(map(len, self.classes))

    def attach_to(self, fitted: FittedForest) -> FittedForest:
        """Return the forest with its `classes_`."""
        return fitted.add_attributes(classes_=unwrap_single(self.classes))


class ForestClassifierMixin(ClassifierMixin, ForestEstimator):
    """For a forest whose models have the capability CLASSES, and whose fit sets `classes_`."""

    #: The sorted labels, or a list of them if there are several responses.
    classes_ = FittedAttribute[Any]()
    score_name: ClassVar[str] = "accuracy"
    tuning_loss: ClassVar[str | None] = "brier_score"

    @property
    def n_classes_(self) -> int | list[int]:
        """The number of classes, or a list of them if there are several responses."""
        return unwrap_single(get_class_counts(self.get_fitted_forest().model).tolist())

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class. A tie goes to the first of `classes_`.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Query rows.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
        """
        fitted = self.get_fitted_forest()
        query = fitted.make_query(X)
        batch_size = max(1, _MAX_BATCH_VALUES // fitted.model.output_count)
        if len(query) <= batch_size:
            return _select_labels(fitted, fitted.predict_matrix(query))
        slices = iter_slices(len(query), batch_size)
        batches = (_core.Query(take_rows(query.columns, rows)) for rows in slices)
        return np.concatenate([_select_labels(fitted, fitted.predict_matrix(q)) for q in batches])

    def predict_proba(self, X: Any) -> Any:
        """Estimate the probability of each class.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Query rows.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or a list with one for each response
            Columns follow `classes_`.
        """
        fitted = self.get_fitted_forest()
        return _split_by_response(fitted, fitted.predict_matrix(fitted.make_query(X)))

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba`, which is -inf for a probability of 0.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Query rows.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or a list with one for each response
        """
        fitted = self.get_fitted_forest()
        probabilities = fitted.predict_matrix(fitted.make_query(X))
        with np.errstate(divide="ignore"):
            return _split_by_response(fitted, np.log(probabilities))

    def oob_predict(self, X: Any) -> np.ndarray:
        """Predict each training row's class from the trees that did not draw it.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The training table.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            A row that every tree drew gives NaN, in an array of objects, with a warning.
        """
        fitted = self.get_fitted_forest()
        probabilities = predict_out_of_bag(fitted, fitted.make_oob_query(X))
        labels, is_missing = _select_labels(fitted, probabilities), np.isnan(probabilities[:, 0])
        if is_missing.any():
            labels = labels.astype(object)
            labels[is_missing] = np.nan
        return labels

    def oob_predict_proba(self, X: Any) -> Any:
        """Estimate each training row's probabilities from the trees that did not draw it.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The training table.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list with one for each response
            A row that every tree drew gives NaN, with a warning.
        """
        fitted = self.get_fitted_forest()
        return _split_by_response(fitted, predict_out_of_bag(fitted, fitted.make_oob_query(X)))

    def _wrap_native_model(self, model: _core.Model, **fields: Any) -> FittedForest:
        names = np.array(model.output_names, dtype=object)
        classes = [
            names[begin:end] if len(names) else np.arange(end - begin)
            for begin, end in pairwise(get_class_bounds(model))
        ]
        fields |= {"has_1d_response": False, "attributes": {"classes_": unwrap_single(classes)}}
        return super()._wrap_native_model(model, **fields)


def get_classes(fitted: FittedForest) -> list[np.ndarray]:
    """Return the sorted labels of each response."""
    classes = fitted.attributes["classes_"]
    return classes if isinstance(classes, list) else [classes]


def unwrap_single(by_response: list[Any]) -> Any:
    """Return the only item, or the list if there are several, as scikit-learn does."""
    return by_response[0] if len(by_response) == 1 else by_response


def _split_by_response(fitted: FittedForest, probabilities: np.ndarray) -> Any:
    is_multi_output = isinstance(fitted.attributes["classes_"], list)
    return split_probabilities(fitted.model, probabilities) if is_multi_output else probabilities


def _select_labels(fitted: FittedForest, probabilities: np.ndarray) -> np.ndarray:
    return select_labels(get_classes(fitted), probabilities)
