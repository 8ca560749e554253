"""The base class of the forests with honest leaves and half-sample groups of trees."""

from typing import Any, override

import numpy as np

from weald import _core
from weald._data.training_data import TrainingData
from weald._model.backend import Options
from weald._utils.constraints import BOOLEAN, Choice, FloatRange, IntRange, ParameterError
from weald._utils.parameters import define_estimator, define_parameter
from weald.forests.base import DEFAULTS, BaseForest
from weald.forests.projection_parameters import ProjectionMixin


@define_estimator
class HonestForest(ProjectionMixin, BaseForest):
    """A forest whose estimates have standard errors."""

    honesty: bool = define_parameter(
        BOOLEAN,
        "Choose the splits on one part of a tree's rows and estimate the leaves on the other. "
        "Confidence intervals require this.",
        default=DEFAULTS["honesty"],
    )
    honesty_fraction: float = define_parameter(
        FloatRange(0, 1, "()"),
        "The fraction of a tree's rows that choose the splits. Node sizes count these rows.",
        default=DEFAULTS["honesty_fraction"],
    )
    prune: bool = define_parameter(
        BOOLEAN,
        "Remove the splits that leave an honest leaf empty. Otherwise a prediction skips the "
        "trees in which its leaf is empty.",
        default=DEFAULTS["prune"],
    )
    balance: float = define_parameter(
        FloatRange(0, 0.5),
        "The fraction of a node's rows that each side of a split needs. Thresholds beside a large "
        "block of tied values, as in a 0/1 column, are exempt, and so is the split of missing "
        "from observed values.",
        default=DEFAULTS["balance"],
    )
    imbalance_penalty: float = define_parameter(
        FloatRange(0),
        "Subtract this times (1 / left rows + 1 / right rows) from each gain.",
        default=DEFAULTS["imbalance_penalty"],
    )
    ci_group_size: int | str = define_parameter(
        IntRange(1, _core.MAX_TREES) | Choice("auto"),
        "The trees that share one half-sample; standard errors need at least 2. 'auto' is "
        "n_estimators // 100, or a fiftieth of the trees if their number is 'auto', clipped to "
        "[2, 20]. It is 1 if trees draw over half the rows. With a number, such trees share "
        "their whole sample.",
        default="auto",
    )
    equalize_clusters: bool = define_parameter(
        BOOLEAN,
        "Give each cluster the same weight, by drawing equally many rows from each.",
        default=DEFAULTS["equalize_clusters"],
    )

    @property
    def n_estimators_(self) -> int:
        """The number of trees that `n_estimators` resolved to."""
        return self._infer_parameters(self.get_fitted_forest().model)["n_estimators"]

    def predict(
        self,
        X: Any,
        return_std_error: bool = False,
        *,
        bias_aware: bool = True,
        return_std: bool = False,
    ) -> Any:
        """Estimate the forest's target for each row.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Query rows.
        return_std_error : bool, default=False
            Also return the standard errors.
        bias_aware : bool, default=True
            Include smoothing bias in the standard errors. False gives the sampling error alone.
        return_std : bool, default=False
            Also return the standard deviation of the conditional distribution, which is the spread
            of the response and not the standard error. It needs `predict_distribution`.

        Returns
        -------
        estimate : ndarray of shape (n_rows, ...)
        std_error : ndarray of the same shape
            Only if `return_std_error` is set.
        std : ndarray of shape (n_rows,) or (n_rows, n_outputs)
            Only if `return_std` is set.
        """
        if return_std:
            return self._predict_with_std(X, return_std_error)
        fitted = self.get_fitted_forest()
        query = fitted.make_query(X)
        if return_std_error:
            return fitted.predict_with_std_error(query, bias_aware)
        return fitted.predict(query)

    def oob_predict(
        self, X: Any, return_std_error: bool = False, *, bias_aware: bool = True
    ) -> Any:
        """Predict each training row from the trees that did not draw it.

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
        estimate : ndarray of shape (n_samples, ...)
            A row that every tree drew gives NaN, with a warning.
        std_error : ndarray of the same shape
            Only if `return_std_error` is set.
        """
        fitted = self.get_fitted_forest()
        query = fitted.make_oob_query(X)
        if return_std_error:
            return fitted.predict_with_std_error(query, bias_aware)
        return fitted.predict(query)

    @override
    def make_options(self, data: TrainingData) -> Options:
        if self.equalize_clusters and data.clusters is None:
            raise ParameterError("equalize_clusters=True needs clusters in fit, got None.")
        groups = {} if self.ci_group_size == "auto" else {"group_size": self.ci_group_size}
        return {
            **super().make_options(data),
            **groups,
            "honesty": self.honesty,
            "honesty_fraction": self.honesty_fraction,
            "prune": self.prune,
            "balance": self.balance,
            "imbalance_penalty": self.imbalance_penalty,
            "equalize_clusters": self.equalize_clusters,
        }

    @override
    def compute_row_weights(self, data: TrainingData) -> np.ndarray:
        if not self.equalize_clusters or data.clusters is None:
            return data.relative_weights
        kept_mask = data.kept_mask
        if data.weights is not None and np.ptp(weights := data.weights[kept_mask]):
            raise ValueError(
                "equalize_clusters=True cannot be combined with unequal sample weights, got "
                f"sample_weight from {weights.min():g} to {weights.max():g}."
            )
        return kept_mask / np.maximum(np.bincount(data.clusters, kept_mask), 1)[data.clusters]

    @classmethod
    def _infer_parameters(cls, model: _core.Model) -> dict[str, Any]:
        inferred = {"honesty": model.honest, "ci_group_size": model.group_size}
        return super()._infer_parameters(model) | inferred
