"""The honest forest for class probabilities."""

from typing import Any, override

from weald import _core
from weald._data.training_data import TrainingData
from weald._data.validation import require_one_column, warn_if_column_vector
from weald._model.backend import TrainingBackend
from weald._model.fitted_forest import FittedForest
from weald._utils.parameters import define_estimator
from weald.forests.classifier_mixin import EncodedLabels, ForestClassifierMixin
from weald.forests.honest import HonestForest


@define_estimator
class ProbabilityForest(ForestClassifierMixin, HonestForest):  # type: ignore[misc]
    """An honest forest for the class probabilities of one response, with standard errors.

    Trees split on the Gini impurity, and each probability is the conditional mean of its class's
    indicator (Athey, Tibshirani and Wager 2019).

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.

    Examples
    --------
    >>> data = weald.datasets.make_mean_scale_shift(500)
    >>> forest = weald.ProbabilityForest(200, random_state=0).fit(data.X, data.y > 0)
    >>> probability, std_error = forest.predict_proba(data.X[:5], return_std_error=True)
    """

    supports_partitions = True

    def predict(  # type: ignore[override]
        self, X: Any, return_std_error: bool = False, *, bias_aware: bool = True
    ) -> Any:
        """Predict the most probable class. A tie goes to the first of `classes_`.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Query rows.
        return_std_error : bool, default=False
            A class has no standard error, so this returns the pair that `predict_proba` does.
        bias_aware : bool, default=True
            Include smoothing bias in the standard errors. False gives the sampling error alone.

        Returns
        -------
        ndarray of shape (n_rows,), or two of shape (n_rows, n_classes)
        """
        if return_std_error:
            return self.predict_proba(X, True, bias_aware=bias_aware)
        return super().predict(X)

    def predict_proba(
        self, X: Any, return_std_error: bool = False, *, bias_aware: bool = True
    ) -> Any:
        """Estimate the probability of each class.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Query rows.
        return_std_error : bool, default=False
            Also return the standard errors.
        bias_aware : bool, default=True
            Include smoothing bias in the standard errors. False gives the sampling error alone.

        Returns
        -------
        probability : ndarray of shape (n_rows, n_classes)
            Columns follow `classes_`.
        std_error : ndarray of the same shape
            Only if `return_std_error` is set.
        """
        return HonestForest.predict(self, X, return_std_error, bias_aware=bias_aware)

    def oob_predict_proba(
        self, X: Any, return_std_error: bool = False, *, bias_aware: bool = True
    ) -> Any:
        """Estimate each training row's probabilities from the trees that did not draw it.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The training table.
        return_std_error : bool, default=False
            Also return the standard errors.
        bias_aware : bool, default=True
            Include smoothing bias in the standard errors. False gives the sampling error alone.

        Returns
        -------
        probability : ndarray of shape (n_samples, n_classes)
            A row that every tree drew gives NaN, with a warning.
        std_error : ndarray of the same shape
            Only if `return_std_error` is set.
        """
        return HonestForest.oob_predict(self, X, return_std_error, bias_aware=bias_aware)

    @override
    def _train(self, backend: TrainingBackend, data: TrainingData, y: Any) -> FittedForest:
        labels = EncodedLabels.read(y, data.row_count)
        require_one_column(len(labels.classes), "y")
        warn_if_column_vector(y, 1)
        options = self.make_options(data) | {"class_counts": labels.class_counts}
        codes = labels.codes.astype(float)
        model = backend.fit_model("classification", data, options, self._get_context(), y=codes)
        return labels.attach_to(
            self._make_fitted_forest(model, data.schema, labels.output_names, has_1d_response=False)
        )

    @classmethod
    @override
    def _can_load_model(cls, model: _core.Model) -> bool:
        is_honest_classifier = model.type_name == "classes" and model.honest
        return is_honest_classifier and len(model.parameters["class_counts"]) == 1
